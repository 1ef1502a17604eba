"""Run notebooks and save them with their outputs. Also refreshes the tutorial's figure.

Usage: `python rebuild.py [notebook ...]`. The default is all of them.
"""

import base64
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as scratch:
        resources = {"metadata": {"path": scratch}}
        NotebookClient(notebook, timeout=300, record_timing=False, resources=resources).execute()
    return notebook


if __name__ == "__main__":
    for path in list(map(Path, sys.argv[1:])) or sorted(FOLDER.glob("*.ipynb")):
        notebook = executed(path)
        nbformat.write(notebook, path)
        for cell in notebook.cells:
            if "tutorial-figure" in cell.metadata.get("tags", ()):
                image = base64.b64decode(cell.outputs[-1].data["image/png"])
                (FOLDER.parent / "docs" / "fanning-contours.png").write_bytes(image)
        print(path.name)
