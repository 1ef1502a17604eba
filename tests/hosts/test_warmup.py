"""When early stopping is released, for a metric whose course is known."""

import numpy as np
import pytest
from scipy.special import logit

from boostloss import metric
from boostloss.data.rows import Rows
from boostloss.hosts._warmup import Warmup


def first_free_round(course):
    """The metric is the mean forecast, so a constant forecast at the base rate scores 0.5."""
    warmup, mean_forecast = Warmup(), metric(lambda y, q: q)
    for number, value in enumerate([*course, *[course[-1]] * 40], start=1):
        warmup.evaluate(mean_forecast, Rows(np.array([0.0, 1.0]), prediction=logit([value] * 2)))
        warmup.end_round()
        if not warmup.waiting:
            return number
    return None


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ([0.5, 0.501, 0.499], None),
        ([0.5] * 5 + [0.4], 12),
        ([0.3, 0.29], 4),
        ([0.3], None),
        ([0.9, 0.7, 0.6, 0.502, 0.503], None),
        ([0.9, 0.7, 0.5, 0.4], 8),
        ([0.5, 0.5, 0.6], 16),
    ],
    ids=["flat", "late", "continued", "far side", "back to constant", "and beyond", "overfitting"],
)
def test_release(course, expected):
    assert first_free_round(course) == expected
