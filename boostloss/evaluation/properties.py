"""Test a binary scoring rule's properties numerically, on a grid of forecasts."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from boostloss.data.checks import Floats
from boostloss.evaluation.scores import partial_losses
from boostloss.evaluation.tables import as_html, as_text
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule, apply_rule, representable

# The forecasts are 0.001 apart, and then evenly spaced in log-odds down to about 1e-6.
_TAIL = expit(np.linspace(-14, -7.25, 28))
_GRID = np.concatenate([_TAIL, np.arange(1, 1000) / 1000, 1 - _TAIL[::-1]])
_NOISE = 1e-11  # A rule's values may have this much relative rounding error.
_PARTS = 8  # The search for a jump cuts each cell of the grid into so many parts,
_ZOOMS = 10  # and does that so many times.


class Counterexample(NamedTuple):
    """Under the truth ``eta``, forecast ``q1`` should beat ``q2`` and does not.

    For continuity, ``eta`` is the outcome whose loss jumps between ``q1`` and ``q2``.

    Attributes
    ----------
    eta, q1, q2 : float
        The true probability, and the two forecasts.
    loss1, loss2 : float
        Their expected losses. Lower is better.
    """

    eta: float
    q1: float
    q2: float
    loss1: float
    loss2: float

    def __str__(self) -> str:
        q1, q2 = (f"{q:.6g}" for q in (self.q1, self.q2))
        if q1 == q2:
            q1, q2 = repr(self.q1), repr(self.q2)
        return (
            f"at eta={self.eta:.6g}, q={q1} has expected loss {self.loss1:.6g} "
            f"and q={q2} has {self.loss2:.6g}"
        )


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a rule has one property. It is true if no counterexample was found.

    Attributes
    ----------
    counterexample : Counterexample or None
        A case in which the property fails.
    """

    counterexample: Counterexample | None

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        return "yes (a numerical check, not a proof)" if self else f"no: {self.counterexample}"


@dataclass(frozen=True, repr=False)
class Properties:
    """What `check_properties` found. Each strict property also rules out ties.

    Attributes
    ----------
    rule : str
        The rule's name.
    proper, strictly_proper : Verdict
        No forecast has a lower expected loss than the true probability.
    monotone_in_direction, strictly_monotone_in_direction : Verdict
        Of two forecasts on one side of the truth, the closer is no worse.
    monotone_in_errors, strictly_monotone_in_errors : Verdict
        Of any two forecasts, the one closer to the truth is no worse.
    continuous : Verdict
        The loss has no jumps.
    """

    rule: str
    proper: Verdict
    strictly_proper: Verdict
    monotone_in_direction: Verdict
    strictly_monotone_in_direction: Verdict
    monotone_in_errors: Verdict
    strictly_monotone_in_errors: Verdict
    continuous: Verdict

    def _rows(self) -> list[tuple[str, str]]:
        names = [field.name for field in fields(self)[1:]]
        return [("property", "holds?")] + [
            (name.replace("_", " "), repr(getattr(self, name))) for name in names
        ]

    def __repr__(self) -> str:
        return as_text(self.rule, self._rows())

    def _repr_html_(self) -> str:
        return as_html(self.rule, self._rows())


class _RiskTable:
    """A rule's expected loss for every pair of truth and forecast on a grid."""

    def __init__(self, rule: Rule, grid: Floats) -> None:
        self.grid, self.partials = grid, partial_losses(rule, grid)
        shares = np.column_stack([1 - grid, grid])
        self.risk = shares[:, :1] * self.partials[0] + shares[:, 1:] * self.partials[1]
        finite = np.where(np.isfinite(self.partials), np.abs(self.partials), 0)
        # A formula such as 1 - cdf errs in proportion to its typical value, not its result.
        self.noise = _NOISE * (shares @ finite) + 1e-14 * np.median(finite.sum(axis=0)) + 1e-300
        self.truths = np.arange(len(grid))[:, None]

    def example(self, truth: int, first: int, second: int) -> Counterexample:
        places, risks = self.grid[[truth, first, second]], self.risk[truth, [first, second]]
        return Counterexample(*places.tolist(), *risks.tolist())

    def worst(self, first: NDArray[np.intp], second: NDArray[np.intp]) -> Counterexample | None:
        """Return the clearest case where a forecast in ``first`` does worse than ``second``."""
        first, second = np.broadcast_arrays(first, second)
        noise = self.noise[self.truths, first] + self.noise[self.truths, second]
        with np.errstate(invalid="ignore"):  # Two infinite losses have no difference.
            excess = self.risk[self.truths, first] - self.risk[self.truths, second] - noise
        if not (excess > 0).any():
            return None
        # A truth from 0.05 to 0.95 makes an example that is easier to read.
        readable = (excess > 0) & (np.abs(self.grid - 0.5) <= 0.45)[:, None]
        ranking = np.where(readable if readable.any() else excess > 0, excess, 0)
        truth, pair = divmod(int(ranking.argmax()), ranking.shape[1])
        return self.example(truth, first[truth, pair], second[truth, pair])

    def improper(self) -> Counterexample | None:
        return self.worst(self.truths, self.risk.argmin(axis=1)[:, None])

    def against_direction(self) -> Counterexample | None:
        left = np.arange(len(self.grid) - 1)
        above = left >= self.truths
        return self.worst(left + ~above, left + above)

    def against_errors(self) -> Counterexample | None:
        """Compare each forecast with the worst of those that are closer to the truth."""
        distance = np.abs(self.grid - self.grid[:, None])
        # Of two equally far forecasts, the farther in floating point counts as farther.
        order = np.argsort(distance, axis=1, kind="stable")
        risk = self.risk[self.truths, order]
        is_record = risk >= np.maximum.accumulate(risk, axis=1)
        record = np.maximum.accumulate(np.where(is_record, self.truths.T, 0), axis=1)
        return self.worst(order[self.truths, record], order)


def _fades_out(rule: Rule, flat: float, changing: float) -> bool:
    """Return whether a loss becomes constant by underflow, and not because its weight ends.

    A weight that underflows leaves the losses at the level of rounding well before they turn
    constant. One that ends, as a window or a triangle does, still moves them just before.
    """
    level = partial_losses(rule, np.array([flat]))
    for _ in range(60):  # So many halvings reach neighbouring floats.
        middle = (flat + changing) / 2
        if (partial_losses(rule, np.array([middle])) == level).all():
            flat = middle
        else:
            changing = middle
    just_before = changing + np.sign(changing - flat) * 1e-6 * changing * (1 - changing)
    moved = np.abs(partial_losses(rule, np.array([just_before])) - level)
    at_rounding = moved <= 1e-300 + 1e-14 * np.abs(level)
    return bool(at_rounding.all())


def _flat_stretch(rule: Rule, table: _RiskTable) -> Counterexample | None:
    """Return two forecasts that a proper rule scores alike, or None if it is strictly proper."""
    if isinstance(rule, Loss):  # Its weight is known in logarithms, which do not underflow.
        middles = logit((table.grid[:-1] + table.grid[1:]) / 2)
        weightless = np.isneginf(rule.log_tilt(logit(table.grid)))
        flat = weightless[:-1] & weightless[1:] & np.isneginf(rule.log_tilt(middles))
    else:
        flat = (table.partials[:, :-1] == table.partials[:, 1:]).all(axis=0)
    bounds = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in bounds.tolist():
        ends = [(start, start - 1), (stop, stop + 1)]
        borders = [table.grid[[end, next_]] for end, next_ in ends if 0 <= next_ < len(table.grid)]
        if not borders or not all(_fades_out(rule, *border) for border in borders):
            # The example lies at the stretch's quartiles.
            inner = (3 * start + stop) // 4, (start + 3 * stop + 3) // 4
            return table.example(inner[0], *inner)
    return None


def _jump(rule: Rule, table: _RiskTable) -> Counterexample | None:
    """Return a jump in the rule's losses, or None if none is found.

    It zooms in on the most unusual part of every cell. A jump is a rise that stays.
    """
    for label, values in enumerate(table.partials):
        if np.isinf(values).any():
            edge = int(np.argmax(np.isinf(values[:-1]) != np.isinf(values[1:])))
            places, losses = table.grid[edge : edge + 2], values[edge : edge + 2]
            return Counterexample(float(label), *places.tolist(), *losses.tolist())
        left, right = table.grid[:-1], table.grid[1:]
        cells = np.arange(len(left))
        steps = []
        for _ in range(_ZOOMS):
            points = np.linspace(left, right, _PARTS + 1)
            outcomes = np.full(points.size, float(label))
            losses = apply_rule(rule, outcomes, points.reshape(-1)).reshape(points.shape)
            rises = np.diff(losses, axis=0)
            # Less the usual rise, a jump stands out even if it runs against the slope.
            oddness = np.abs(rises - np.median(rises, axis=0))
            odd = oddness.argmax(axis=0)
            left, right = points[odd, cells], points[odd + 1, cells]
            steps.append((left, right, losses[odd, cells], losses[odd + 1, cells]))
        coarse, fine = (np.abs(step[3] - step[2]) for step in (steps[-4], steps[-1]))
        scale = np.maximum(np.abs(values[:-1]), np.median(np.abs(table.partials).sum(axis=0)))
        # Over the last three zooms, a jump keeps nine tenths of its size, and exceeds rounding.
        jumps = (fine > 0.9 * coarse) & (fine > 1e-9 * scale)
        if jumps.any():
            cell = np.argmax(np.where(jumps, fine, 0))
            return Counterexample(float(label), *(float(column[cell]) for column in steps[-1]))
    return None


def check_properties(rule: Rule) -> Properties:
    """Test whether a rule is proper, monotone and continuous, on a grid of forecasts in (0, 1).

    Parameters
    ----------
    rule : callable
        Any binary rule ``(y, probability) -> loss per row``, under which lower is better.

    Returns
    -------
    Properties
        Each attribute is true or false. A false one has a ``counterexample``, and a true one means
        that none was found.

    Examples
    --------
    >>> from boostloss import AbsoluteDeviation, BrierScore
    >>> bool(check_properties(BrierScore()).proper)
    True
    >>> bool(check_properties(AbsoluteDeviation()).proper)
    False
    """
    rule, name = representable(rule)
    coarse = _RiskTable(rule, _GRID)
    jump = _jump(rule, coarse)
    # A rule is most easily caught out just beside a jump.
    table = coarse if jump is None else _RiskTable(rule, np.union1d(_GRID, [jump.q1, jump.q2]))
    improper = table.improper()
    direction = table.against_direction() or improper
    errors = table.against_errors() or direction
    flat = _flat_stretch(rule, coarse)
    # Each property comes before its strict form, which a flat stretch breaks too.
    examples = [each for found in (improper, direction, errors) for each in (found, found or flat)]
    return Properties(name, *map(Verdict, [*examples, jump]))
