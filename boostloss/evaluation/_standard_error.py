"""The standard error of a mean difference between two models, row by row."""

import math

import numpy as np

from boostloss._rows import Rows
from boostloss._validation import Floats


def paired_standard_error(differences: Floats, rows: Rows) -> float:
    """The standard error of ``rows.mean(differences)``, allowing for weights and groups.

    Weights say how important a row is, not how many copies of it there are. Groups, or else rows,
    count as independent draws. With only one of them the error is infinite.
    """
    share = weight_shares(rows)
    terms = by_draw(share * (differences - rows.mean(differences)), rows)
    draws = np.count_nonzero(by_draw(share, rows))
    if draws < 2:
        return math.inf
    unit = np.abs(terms).max() or 1.0  # The squares of a narrow loss would underflow.
    return float(unit * np.linalg.norm(terms / unit) * math.sqrt(draws / (draws - 1)))


def by_draw(values: Floats, rows: Rows) -> Floats:
    """The total for each independent draw, which is a group or else a row."""
    return values if rows.groups is None else np.bincount(rows.groups, values).astype(np.float64)


def weight_shares(rows: Rows) -> Floats:
    """Each row's share of the total weight."""
    weight = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
    return np.asarray(weight / weight.sum(), dtype=np.float64)
