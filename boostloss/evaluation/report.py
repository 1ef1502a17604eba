"""The result of a comparison: paired differences from a baseline, in numbers and in words."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from boostloss._validation import Floats
from boostloss.evaluation._tables import as_html, as_text

CANNOT_TELL = "cannot tell"
_COLUMNS = ("mean", "difference", "low", "high", "saving", "verdict")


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

    @classmethod
    def _of_baseline(cls, mean: float, split_costs: Floats | None = None) -> "ModelResult":
        return cls(mean, 0.0, 0.0, 0.0, 0.0, "baseline", split_costs)

    @classmethod
    def _against(
        cls,
        baseline: float,
        mean: float,
        *,
        below: float,
        above: float,
        can_tell: bool,
        split_costs: Floats | None = None,
        stretches: tuple[Stretch, ...] = (),
    ) -> "ModelResult":
        difference = mean - baseline
        low, high = difference - below, difference + above
        verdict = verdict_of(low, high) if can_tell else CANNOT_TELL
        saving = (baseline - mean) / abs(baseline) if baseline else math.nan
        return cls(mean, difference, low, high, saving, verdict, split_costs, None, stretches)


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
        counts only if the budget allows it.
    no_model_cost : float or None
        The cost per row of doing that.
    """

    _results: dict[Hashable, ModelResult]
    baseline: Hashable
    measure: str
    basis: str
    no_model: str | None = None
    no_model_cost: float | None = None

    @classmethod
    def _of(
        cls,
        results: dict[Hashable, ModelResult],
        baseline: Hashable,
        measure: str,
        basis: str,
        without_model: Mapping[str, float],
    ) -> "Report":
        if not without_model:
            return cls(results, baseline, measure, basis)
        policy = min(without_model, key=without_model.__getitem__)
        cost = without_model[policy]
        results = {
            name: replace(result, saving_over_no_model=cost - result.mean)
            for name, result in results.items()
        }
        return cls(results, baseline, measure, basis, policy, cost)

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
            One row per model, with the columns mean, difference, low, high, saving and verdict,
            and with costs or a budget also saving_over_no_model. See `ModelResult`.
        """
        import pandas as pd

        columns = [*_COLUMNS, "saving_over_no_model"] if self.no_model else _COLUMNS
        rows = [[getattr(result, column) for column in columns] for result in self.values()]
        return pd.DataFrame(rows, pd.Index(self, name="model", tupleize_cols=False), columns)

    def _main_table(self) -> tuple[str, list[list[str]]]:
        rows = [["model", "mean", "difference", "95% interval", "saving", "verdict"]]
        if self.no_model:
            rows[0].append(f"saved over {self.no_model}")
        for name, result in self.items():
            versus = [
                _number(result.difference, "+"),
                f"{_number(result.low, '+')} to {_number(result.high, '+')}",
                "" if math.isnan(result.saving) else f"{result.saving:+.1%}",
            ]
            shown = [""] * 3 if name == self.baseline else versus
            rows.append([str(name), _number(result.mean, "", 4), *shown, result.verdict])
            if (saved := result.saving_over_no_model) is not None:
                share = f" ({saved / abs(self.no_model_cost):+.1%})" if self.no_model_cost else ""
                rows[-1].append(_number(saved, "+") + share)
        return f"{self.measure}, {self.basis}; lower is better", rows

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        rows = [
            [str(name), f"{stretch.low:.3g} to {stretch.high:.3g}", stretch.verdict]
            for name, result in self.items()
            for stretch in result.stretches
        ]
        by_cutoff = f"Against {self.baseline}, by cutoff", [["model", "cutoffs", "verdict"], *rows]
        return [self._main_table(), by_cutoff] if rows else [self._main_table()]

    def __repr__(self) -> str:
        return "\n\n".join(as_text(*table) for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(as_html(*table) for table in self._tables())


def _number(value: float, sign: str, digits: int = 3) -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 999.5 else f"{value:{sign}.{digits}g}"
