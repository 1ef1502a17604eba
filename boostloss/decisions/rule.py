"""How a fitted classifier acts: at a cutoff, by costs, or so as to meet a target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from boostloss.data.checks import Floats, Params, ParamsLike, as_cutoff, as_float, cutoff_from_costs
from boostloss.decisions.costs import COST_NAMES, Costs, Flags, exceeds
from boostloss.decisions.thresholds import KINDS, Target

PER_ROW = "per row"


@dataclass(frozen=True)
class Decision:
    """A cutoff, costs or a target, under the names that the model's record uses.

    Each cost is a number, `PER_ROW` or None.
    """

    cutoff: float | None  # It is None if the cutoff differs by row.
    fp: float | str | None = None
    fn: float | str | None = None
    tp: float | str | None = None
    tn: float | str | None = None
    budget: float | None = None
    least_saving: float = 0.0  # With a budget and costs by row, a flagged row must save more.
    min_recall: float | None = None
    max_fpr: float | None = None
    confidence: float | None = None
    min_precision: float | None = None

    @classmethod
    def at(cls, cutoff: object) -> "Decision":
        return cls(as_cutoff(cutoff))

    @classmethod
    def by(cls, costs: Costs) -> "Decision":
        kept: Params = {
            name: PER_ROW if isinstance(cost, np.ndarray) else cost
            for name, cost in costs.by_name().items()
        }
        if costs.per_row:
            return cls(None, **kept)
        if (costs.tp or costs.tn) and not costs.ordinary:
            raise ValueError(
                "These costs leave nothing for a model to decide. A false positive must cost more "
                "than a true negative (fp > tn), and a false negative more than a true positive "
                "(fn > tp)."
            )
        return cls(cutoff_from_costs(costs.false_alarm, costs.miss), **kept)

    @property
    def per_row(self) -> bool:
        return PER_ROW in (self.fp, self.fn, self.tp, self.tn)

    @property
    def per_row_names(self) -> list[str]:
        return [name for name in COST_NAMES if getattr(self, name) == PER_ROW]

    @property
    def target(self) -> Target | None:
        """The budget, recall, false-positive rate or precision to meet, if there is one."""
        for kind in KINDS:
            if (share := getattr(self, kind)) is not None:
                return Target(kind, share, self.confidence)
        return None

    def costs_of(
        self,
        n_rows: int,
        given: ParamsLike,
        aligned_with: Mapping[str, object],
        suffix: str = "",
    ) -> Costs | None:
        """Return the costs of new rows: those ``given``, and otherwise the numbers from fit."""
        costs = {
            name: getattr(self, name) if given.get(name) is None else given[name]
            for name in COST_NAMES
        }
        if all(cost is None for cost in costs.values()):
            return None
        if names := " and ".join(name + suffix for name in COST_NAMES if _is_per_row(costs[name])):
            raise ValueError(
                f"This model was fitted on costs that differ by row, so it needs {names} for these "
                "rows too. A Pipeline, and scoring in a search or cross_validate, pass them on "
                "after sklearn.set_config(enable_metadata_routing=True). A search's predict and "
                "cross_val_predict never do: use best_estimator_, or predict_proba and decide."
            )
        try:
            checked = Costs.of(n_rows, **costs, aligned_with=aligned_with)
        except ValueError as error:
            if suffix:
                raise ValueError(f"Among the costs that end in {suffix}: {error}") from error
            raise
        if self.per_row and not checked.per_row:
            # Rows are ranked by their saving in money, even if these happen to share one cost.
            return replace(checked, fn=np.full(n_rows, checked.fn))
        return checked

    def act(self, probability: Floats, costs: Costs | None) -> Flags:
        """Return where to act, for rows with the costs that `costs_of` gave."""
        if self.cutoff is not None and self.has(costs):
            return exceeds(probability, self.cutoff)
        assert costs is not None
        if self.target is None:
            return costs.act(probability)
        if self.cutoff is not None:
            with_budget = "" if self.budget is None else "budget=..., "
            raise ValueError(
                f"This model learned the cutoff for {self.target}, and not for these costs. Fit it "
                f"with them, or use decide(probability, {with_budget}fp=..., fn=...)."
            )
        return costs.act(probability) & (costs.saving(probability) > self.least_saving)

    def has(self, costs: Costs | None) -> bool:
        """Return whether these are the costs that the decision was made for."""
        if costs is None:
            return self.fp is None
        stated = {name: getattr(self, name) for name in COST_NAMES}
        return not costs.per_row and costs.by_name() == stated

    def with_threshold(self, threshold: float) -> "Decision":
        """Return the decision that flags the rows whose `priority` exceeds the threshold."""
        if self.per_row:
            return replace(self, least_saving=max(threshold, 0.0))
        # With costs, a target may raise their cutoff, but never lowers it.
        least = np.finfo(np.float64).tiny if self.fp is None else as_float(self.cutoff, "cutoff")
        return replace(self, cutoff=float(np.clip(threshold, least, np.nextafter(1, 0))))


def _is_per_row(cost: object) -> bool:
    return isinstance(cost, str) and cost == PER_ROW
