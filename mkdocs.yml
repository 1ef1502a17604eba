site_name: boostloss
site_description: Train boosted trees for the decision you make, and find out whether it paid.
strict: true
site_dir: build/site
use_directory_urls: false # The built pages can then be opened without a server.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Tutorial: tutorial.md
  - Deciding: deciding.md
  - Your own training code: training.md
  - Classifiers: classifiers.md
  - Evaluating: evaluating.md
  - Scorecards: scorecards.md
  - Shipping: shipping.md
  - Results: results.md
  - Method: method.md
  - Reference: reference.md
  - Contributing: contributing.md

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: true
            show_source: false
