"""What the studies of tailoring share: splits, saved cells and Markdown."""

import json
import os
from multiprocessing import get_context
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results"


def split_rows(n_rows, seed, most_rows):
    """Training, validation and test rows. Those beyond ``most_rows`` test too, up to 40,000."""
    used, order = min(n_rows, most_rows), np.random.default_rng(seed).permutation(n_rows)
    fit, validate, test = np.split(order, [int(0.6 * used), int(0.8 * used)])
    return fit, validate, test[:40_000]


def cached(study, run_cell, *cell):
    path = RESULTS / study / ("-".join(map(str, cell)) + ".json")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(run_cell(*cell)))
        partial.replace(path)
    return json.loads(path.read_text())


def in_parallel(function, cases):
    """The function's result for each tuple of arguments, on one thread of each core."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        return pool.starmap(function, cases, chunksize=1)


def markdown(table):
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.fillna("").itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"
