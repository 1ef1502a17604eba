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
  - Overview: index.md
  - Tutorial: tutorial.md
  - How to:
      - Use the model you already have: existing-model.md
      - Decide by costs, a budget or a target: deciding.md
      - Let validation choose the loss: scikit-learn.md
      - Train on rows in time order: time-order.md
      - Keep your own training code: training.md
      - Choose a loss yourself: choosing-a-loss.md
      - Check whether it paid: evaluating.md
      - Fit a linear model: linear-models.md
      - Make a scorecard: scorecards.md
      - Ship a model: shipping.md
      - Ship a card: shipping-a-card.md
  - Background:
      - The ideas: ideas.md
      - When does tailoring pay?: when-tailoring-pays.md
  - Reference:
      - API: api.md
      - Libraries and tools: compatibility.md
      - Dask, Spark and GPUs: clusters.md
      - File formats: formats.md
      - Mathematics: mathematics.md
      - Simulation studies: simulations.md
      - Benchmarks: benchmarks.md
      - Data: data.md
      - Architecture: architecture.md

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
