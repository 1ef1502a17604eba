import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import triangle, window

from boostloss import (
    AbsoluteDeviation,
    BetaLoss,
    BrierScore,
    CostLoss,
    LogLoss,
    Misclassification,
    ProperLoss,
    check_properties,
    expected_loss,
)


def opaque(rule):
    return lambda y, probability: rule(y, probability)


def spherical(y, q):
    return 1 - np.where(y == 1, q, 1 - q) / np.hypot(q, 1 - q)


def level(weak, strict):
    return "strict" if strict else "weak" if weak else "no"


@pytest.mark.parametrize("disguise", [lambda rule: rule, opaque], ids=["known", "opaque"])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Misclassification(), "weak weak no jumps"),
        (CostLoss(0.3), "weak weak no jumps"),
        (BrierScore(), "strict strict strict continuous"),
        (BetaLoss(1, 1), "strict strict strict continuous"),
        (lambda y, q: 1e-9 * (y - q) ** 2 - 1e-9, "strict strict strict continuous"),
        (LogLoss(), "strict strict no continuous"),
        (AbsoluteDeviation(), "no no no continuous"),
        (BetaLoss(6, 14), "strict strict no continuous"),
        (BetaLoss(2, 2), "strict strict no continuous"),
        (BetaLoss(-0.9, -0.9), "strict strict no continuous"),
        (BetaLoss(60, 140), "strict strict no continuous"),
        (BetaLoss(300, 700), "strict strict no continuous"),
        (BetaLoss(3000, 7000).normalized(), "strict strict no continuous"),
        (ProperLoss(window), "weak weak no continuous"),
        (ProperLoss(triangle), "weak weak no continuous"),
        (spherical, "strict strict no continuous"),
        (lambda y, q: (y - np.clip(q, 0.05, 0.95)) ** 2, "weak weak no continuous"),
        (lambda y, q: (y - np.round(q, 1)) ** 2, "weak weak no jumps"),
        (lambda y, q: np.abs(y - q) ** 2.05, "no no no continuous"),
        (lambda y, q: (1 + y) * LogLoss()(y, q), "no no no continuous"),
        (lambda y, q: np.abs(q - 0.5), "no no no continuous"),
        (lambda y, q: 0 * q, "weak weak weak continuous"),
    ],
)
def test_verdicts_and_their_counterexamples(rule, expected, disguise):
    found = check_properties(disguise(rule))
    assert [
        level(found.proper, found.strictly_proper),
        level(found.monotone_in_direction, found.strictly_monotone_in_direction),
        level(found.monotone_in_errors, found.strictly_monotone_in_errors),
        "continuous" if found.continuous else "jumps",
    ] == expected.split()
    for verdict in (found.proper, found.monotone_in_direction, found.monotone_in_errors):
        if not verdict:
            eta, q1, q2, *_ = verdict.counterexample
            assert abs(q1 - eta) <= abs(q2 - eta)
            assert expected_loss(rule, eta, q1) > expected_loss(rule, eta, q2)
    if found.proper and not found.strictly_proper:
        eta, q1, q2, loss1, loss2 = found.strictly_proper.counterexample
        assert eta == q1 != q2
        assert loss1 == loss2


def test_a_loss_that_underflows_everywhere():
    found = check_properties(BetaLoss(30_000, 70_000))
    assert [bool(found.strictly_proper), bool(found.continuous)] == [True, True]
    assert not found.monotone_in_errors


@settings(max_examples=15)
@given(st.floats(1e-5, 1 - 1e-5), st.sampled_from([1, 1e-5, -1e-5]))
def test_finds_a_jump_anywhere_even_on_a_slope(cutoff, size):
    found = check_properties(lambda y, q: (y - q) ** 2 + size * CostLoss(cutoff)(y, q))
    _, left, right, *_ = found.continuous.counterexample
    assert left <= cutoff <= right < left + 1e-9


def test_report_explains_itself():
    def rule(y, q):
        return np.abs(y - q)

    rule.__name__ = "<b>"
    found = check_properties(rule)
    assert "numerical check" in repr(found)
    assert "no: at eta=" in repr(found)
    assert "<b>" not in found._repr_html_()
