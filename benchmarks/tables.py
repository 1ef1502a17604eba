"""What the studies share: saved cells, parallel runs, sections and Markdown."""

import argparse
import json
import os
import warnings
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parent / "results"


def cached(study, run_cell, *cell):
    """A stopped run resumes. Delete the folder of results after changing the code."""
    path = RESULTS / study / ("-".join(map(str, cell)) + ".json")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with warnings.catch_warnings(action="ignore"):
            partial.write_text(json.dumps(run_cell(*cell)))
        partial.replace(path)
    return json.loads(path.read_text())


def in_parallel(function, cases):
    """The function's result for each tuple of arguments, on one thread of each core."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        return pool.starmap(function, cases, chunksize=1)


def collected(run_cell, cells):
    """One table of the rows that the function returns for each cell."""
    parts = in_parallel(cached, [(run_cell.__name__, run_cell, *cell) for cell in cells])
    return pd.DataFrame([row for part in parts for row in part])


def run_sections(description, *functions):
    """Run the functions that the command line names, or all of them."""
    sections = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    for name in parser.parse_args().sections or sections:
        print(f"### {name}\n", flush=True)
        sections[name]()


def markdown(table):
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.fillna("").itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"
