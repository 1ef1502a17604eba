"""A rule as a scikit-learn scorer. Apart, because scikit-learn is slow to import."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from boostloss._labels import forecast_of
from boostloss.evaluation._forecasts import checked_rows
from boostloss.losses.rules import Rule, apply_rule, representable, rule_name


class RuleScorer:
    """`make_scorer` is not used: it guesses the positive class, and hides the model's classes."""

    def __init__(self, rule: Rule, pos_label: object) -> None:
        apply_rule(rule, np.array([0.0, 1.0]), np.array([0.5, 0.5]))  # fail now, not in a search
        self.rule, self.pos_label = representable(rule)[0], pos_label
        self.weight_request: bool | str | None = True

    def __call__(
        self, estimator: Any, X: Any, y_true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        labels, probability = forecast_of(estimator, X, y_true, self.pos_label)
        rows = checked_rows(labels, probability, sample_weight, tables=True)
        return -rows.mean(apply_rule(self.rule, rows.y, rows.prediction))

    def _accept_sample_weight(self) -> bool:
        """Searches ask this when metadata routing is off."""
        return True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing, the scorer asks for sample_weight unless told otherwise."""
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def __repr__(self) -> str:
        return f"scorer({rule_name(self.rule)}, pos_label={self.pos_label!r})"
