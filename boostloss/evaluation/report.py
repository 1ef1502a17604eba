"""The result of a comparison: paired differences from a baseline, in numbers and in words."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from boostloss._validation import Floats
from boostloss.evaluation._tables import as_html, as_text

_COLUMNS = ("mean", "difference", "low", "high", "saving", "verdict")


@dataclass(frozen=True)
class ModelResult:
    """A model's ``mean`` loss, and its ``difference`` from the baseline's with a 95% interval.

    ``saving`` is the share of the baseline's loss that it saves. ``split_costs`` holds its mean
    loss on each split, where estimators were compared.
    """

    mean: float
    difference: float
    low: float
    high: float
    saving: float
    verdict: str
    split_costs: Floats | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of_baseline(cls, mean: float, split_costs: Floats | None = None) -> "ModelResult":
        return cls(mean, 0.0, 0.0, 0.0, 0.0, "baseline", split_costs)

    @classmethod
    def against(
        cls, baseline: float, mean: float, half_width: float, split_costs: Floats | None = None
    ) -> "ModelResult":
        difference = mean - baseline
        low, high = difference - half_width, difference + half_width
        verdict = "better" if high < 0 else "worse" if low > 0 else "no detectable difference"
        saving = (baseline - mean) / abs(baseline) if baseline else math.nan
        return cls(mean, difference, low, high, saving, verdict, split_costs)


@dataclass(frozen=True, repr=False)
class Report(Mapping[Hashable, ModelResult]):
    """Each model's `ModelResult` by name. Prints as a table; lower is better."""

    _results: dict[Hashable, ModelResult]
    baseline: Hashable
    measure: str
    basis: str

    def __getitem__(self, name: Hashable) -> ModelResult:
        return self._results[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def to_frame(self) -> Any:
        """A pandas DataFrame with one row per model."""
        import pandas as pd

        rows = [[getattr(result, column) for column in _COLUMNS] for result in self.values()]
        return pd.DataFrame(rows, pd.Index(self, name="model", tupleize_cols=False), _COLUMNS)

    def _table(self) -> tuple[str, list[list[str]]]:
        rows = [["model", "mean", "difference", "95% interval", "saving", "verdict"]]
        for name, result in self.items():
            versus = [
                _number(result.difference, "+"),
                f"{_number(result.low, '+')} to {_number(result.high, '+')}",
                "" if math.isnan(result.saving) else f"{result.saving:+.1%}",
            ]
            shown = [""] * 3 if name == self.baseline else versus
            rows.append([str(name), _number(result.mean, "", 4), *shown, result.verdict])
        return f"{self.measure}, {self.basis}; lower is better", rows

    def __repr__(self) -> str:
        return as_text(*self._table())

    def _repr_html_(self) -> str:
        return as_html(*self._table())


def _number(value: float, sign: str, digits: int = 3) -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 999.5 else f"{value:{sign}.{digits}g}"
