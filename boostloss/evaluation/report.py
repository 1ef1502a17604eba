"""The result of a comparison: paired differences from a baseline, in numbers and in words."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from boostloss.data.checks import Floats
from boostloss.decisions.actions import Actions
from boostloss.evaluation.measure import Measure
from boostloss.evaluation.tables import as_html, as_html_paragraph, as_text, printable

_BACKWARDS = 0.05  # A recall this far below the false-positive rate suggests swapped classes.
CANNOT_TELL = "cannot tell"
OVER_BUDGET = "over budget"
_COLUMNS = ("mean", "difference", "low", "high", "saving", "verdict")
_RATES = {
    "flag_rate": "flag rate",
    "recall": "recall",
    "precision": "precision",
    "false_positive_rate": "false-positive rate",
}
_OPTIONAL_COLUMNS = ("saving_over_no_model", *_RATES, "over_budget", "calibrated_mean")


def verdict_of(low: float, high: float) -> str:
    return "better" if high < 0 else "worse" if low > 0 else "no detectable difference"


class Stretch(NamedTuple):
    """A part of a range of cutoffs over which a model's verdict stays the same.

    Attributes
    ----------
    low, high : float
        The cutoffs at which it starts and ends.
    verdict : str
        As in `ModelResult`: "better" means cheaper than the baseline at these cutoffs.
    """

    low: float
    high: float
    verdict: str


@dataclass(frozen=True)
class ModelResult:
    """How one model did in a comparison.

    Attributes
    ----------
    mean : float
        Its mean loss, which is money per row if costs were given. Lower is better.
    difference : float
        Its mean loss minus the baseline's. Below zero is better.
    low, high : float
        The ends of a 95% interval for the difference.
    saving : float
        The share of the baseline's loss that it saves. Higher is better.
    verdict : str
        "better", "worse", "no detectable difference", "baseline", or "cannot tell" if there are too
        few data for the interval to be trusted.
    split_costs : ndarray or None
        Its mean loss on each split, from `compare_estimators`.
    saving_over_no_model : float or None
        With costs or a budget, what it saves per row over the cheaper of flagging all rows and
        flagging none. Higher is better.
    stretches : tuple of Stretch
        With a range of cutoffs, its verdict over each part of the range.
    flag_rate, recall, false_positive_rate : float or None
        With a cutoff, costs or a budget, the share that it flags of all rows, of the positives and
        of the negatives, by weight. A share of no rows is NaN.
    precision : float or None
        The share of positives among the rows that it flags, or NaN if it flags none.
    shares : dict or None
        With ``actions``, the share of the rows that gets each, by weight.
    over_budget : bool or None
        With a budget, whether it flags more rows than that allows. Only decisions that were given
        as 0s and 1s can.
    calibrated_mean : float or None
        If miscalibration clearly raises its cost, about what its mean would be after calibration.
    """

    mean: float
    difference: float
    low: float
    high: float
    saving: float
    verdict: str
    split_costs: Floats | None = field(default=None, repr=False, compare=False)
    saving_over_no_model: float | None = field(default=None, repr=False)
    stretches: tuple[Stretch, ...] = field(default=(), repr=False)
    flag_rate: float | None = field(default=None, repr=False)
    recall: float | None = field(default=None, repr=False)
    false_positive_rate: float | None = field(default=None, repr=False)
    over_budget: bool | None = field(default=None, repr=False)
    calibrated_mean: float | None = field(default=None, repr=False)
    precision: float | None = field(default=None, repr=False)
    shares: dict[Hashable, float] | None = field(default=None, repr=False, hash=False)

    @classmethod
    def _of_baseline(cls, mean: float) -> "ModelResult":
        return cls(mean, 0.0, 0.0, 0.0, 0.0, "baseline")

    @classmethod
    def _against(
        cls, baseline: float, mean: float, below: float, above: float, can_tell: bool
    ) -> "ModelResult":
        """Return a result whose interval reaches so far below and above its difference."""
        difference = mean - baseline
        low, high = difference - below, difference + above
        verdict = verdict_of(low, high) if can_tell else CANNOT_TELL
        saving = (baseline - mean) / abs(baseline) if baseline else math.nan
        return cls(mean, difference, low, high, saving, verdict)

    def _with_choices(self, totals: Floats, actions: Actions | None) -> "ModelResult":
        """Return the result with its actions' shares, and the rates of a yes or no.

        ``totals`` is the table that `Measure.totals` gives.
        """
        shares = (totals.sum(axis=0) / totals.sum()).tolist()
        by_action = dict(zip(actions.names, shares, strict=True)) if actions else None
        if len(shares) != 2:
            return replace(self, shares=by_action)
        (passed, false_alarms), (missed, caught) = totals.tolist()
        return replace(
            self,
            shares=by_action,
            flag_rate=shares[1],
            recall=_share(caught, missed),
            precision=_share(caught, false_alarms),
            false_positive_rate=_share(false_alarms, passed),
        )

    def _with_calibration(self, saving: float | None) -> "ModelResult":
        return self if saving is None else replace(self, calibrated_mean=self.mean - saving)


@dataclass(frozen=True, repr=False)
class Report(Mapping[Hashable, ModelResult]):
    """Each model's `ModelResult` by name, from `compare` or `compare_estimators`.

    It reads like a dict and prints as a table. Lower is better.

    Attributes
    ----------
    baseline : hashable
        The name of the model that the others are measured against.
    measure, basis : str
        What was measured, and on which data, in words.
    no_model : str or None
        With costs or a budget, the cheaper of "flagging all" and "flagging none". Flagging all
        counts only if the budget allows it. With more actions, it is the cheapest for all rows.
    no_model_cost : float or None
        The cost per row of doing that.
    never_cheapest : tuple
        The ``actions`` that are not the cheapest at any probability.
    """

    _results: dict[Hashable, ModelResult]
    baseline: Hashable
    measure: str
    basis: str
    no_model: str | None = None
    no_model_cost: float | None = None
    never_cheapest: tuple[Hashable, ...] = ()

    @classmethod
    def _of(
        cls,
        results: dict[Hashable, ModelResult],
        baseline: Hashable,
        measure: Measure,
        basis: str,
        without_model: Mapping[str, float],
    ) -> "Report":
        policy = min(without_model, key=without_model.__getitem__, default=None)
        cost = None if policy is None else without_model[policy]
        if cost is not None:
            for name, result in results.items():
                results[name] = replace(result, saving_over_no_model=cost - result.mean)
        never_cheapest = measure.actions.never_cheapest if measure.actions else ()
        return cls(results, baseline, str(measure), basis, policy, cost, never_cheapest)

    def __getitem__(self, name: Hashable) -> ModelResult:
        return self._results[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def to_frame(self) -> Any:
        """The results as a table.

        Returns
        -------
        pandas.DataFrame
            One row per model, with the columns mean, difference, low, high, saving and verdict.
            The other numbers of `ModelResult`, and over_budget, follow if any model has them.
        """
        import pandas as pd

        columns = [*_COLUMNS, *filter(self._has, _OPTIONAL_COLUMNS)]
        rows = [[getattr(result, column) for column in columns] for result in self.values()]
        for row, result in zip(rows, self.values(), strict=True):
            row += (result.shares or {}).values()
        columns += [f"share of {name}" for name in self[self.baseline].shares or ()]
        return pd.DataFrame(rows, pd.Index(self, name="model", tupleize_cols=False), columns)

    def _has(self, column: str) -> bool:
        return any(getattr(result, column) is not None for result in self.values())

    def _cells(self, name: Hashable, result: ModelResult) -> dict[str, str]:
        cells = {"model": str(name)}
        if len(self) > 1:
            ends = (result.difference, result.high, result.low)
            saving, low, high = (_saving(-each, self[self.baseline].mean) for each in ends)
            cells["verdict"] = result.verdict + f" ({OVER_BUDGET})" * bool(result.over_budget)
            cells["saving"] = "" if name == self.baseline else saving
            cells["95% interval"] = "" if name == self.baseline else f"{low} to {high}"
        cells["mean"] = _number(result.mean, "", 4)
        if (saved := result.saving_over_no_model) is not None:
            cells[f"saving over {self.no_model}"] = _saving(saved, self.no_model_cost or 0)
        cells |= {f"share of {each}": _percent(p) for each, p in (result.shares or {}).items()}
        return cells | {
            _RATES[rate]: _percent(getattr(result, rate)) for rate in _RATES if self._has(rate)
        }

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        """Return the title and the rows of the main table, and of any table by cutoff."""
        cells = [self._cells(name, result) for name, result in self.items()]
        main = [list(cells[0]), *(list(row.values()) for row in cells)]
        tables = [(f"{self.measure}, {self.basis}; lower is better", main)]
        stretches = [
            [str(name), f"{stretch.low:.3g} to {stretch.high:.3g}", stretch.verdict]
            for name, result in self.items()
            for stretch in result.stretches
        ]
        if stretches:
            heading = ["model", "cutoffs", "verdict"]
            tables.append((f"Against {self.baseline}, by cutoff", [heading, *stretches]))
        return tables

    def _remarks(self) -> list[str]:
        remarks = [
            f"{name} is never the cheapest action, so no probability leads to it."
            for name in self.never_cheapest
        ]
        for name, result in self.items():
            if result.over_budget:
                remarks.append(
                    f"{name} overspends: it is priced on all its flags, which are more than the "
                    "budget allows."
                )
            if (result.recall or 0) < (result.false_positive_rate or 0) - _BACKWARDS:
                remarks.append(
                    f"{name} flags negatives more often than positives. Check that it is the "
                    "positive class's column of predict_proba."
                )
            elif result.calibrated_mean is not None:
                remarks.append(
                    f"{name} is miscalibrated, which raises its cost: with calibration it would "
                    f"cost about {_number(result.calibrated_mean, '', 4)} instead of "
                    f"{_number(result.mean, '', 4)}."
                )
        return remarks

    def __repr__(self) -> str:
        parts = [as_text(*table) for table in self._tables()]
        if remarks := self._remarks():
            parts.append("\n".join(map(printable, remarks)))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        tables = [as_html(*table) for table in self._tables()]
        return "".join([*tables, *map(as_html_paragraph, self._remarks())])


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest else math.nan


def _saving(amount: float, cost: float) -> str:
    """Format an amount in percent of the cost, or as a number if the cost is zero."""
    return f"{amount / abs(cost):+z.1%}" if cost else _number(amount, "+z")


def _percent(share: float) -> str:
    """Format a share with one decimal, or as many as a small one needs for two digits."""
    if math.isnan(share):
        return ""
    decimals = 1 - math.floor(math.log10(100 * share)) if 0 < share < 0.01 else 1
    return f"{share:.{decimals}%}"


def _number(value: float, sign: str, digits: int = 3) -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 999.5 else f"{value:{sign}.{digits}g}"
