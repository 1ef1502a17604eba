"""A rule, or the costs of a decision, as a scikit-learn scorer."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Estimator, FeaturesLike, Floats
from boostloss.data.labels import forecast_of, label_array, last_step, positive_index
from boostloss.data.rows import Rows
from boostloss.decisions.actions import Actions, GivenActions
from boostloss.decisions.costs import COST_NAMES, Costs, as_cost
from boostloss.evaluation._forecasts import checked_rows
from boostloss.evaluation._measure import Measure, acted_on, check_ordinary, costs_of
from boostloss.losses.rules import (
    CostLoss,
    Rule,
    apply_rule,
    is_symmetric,
    representable,
    rule_name,
)

# These have a threshold of their own, so their ``predict`` is scored.
_THRESHOLD_CLASSIFIERS = ("TunedThresholdClassifierCV", "FixedThresholdClassifier")


class RuleScorer:
    """The scorer that `scorer` returns.

    It does not use ``make_scorer``, which guesses the positive class and hides the model's classes.
    """

    # Scorers that were pickled without these attributes get them from the class.
    costs: Mapping[str, float] = MappingProxyType({})
    cost_requests: Mapping[str, bool | str | None] = MappingProxyType({})
    actions: GivenActions | None = None  # Two actions become costs, and only more are kept here.

    def __init__(
        self, rule: Rule | None, pos_label: object, costs: Mapping[str, ArrayLike | None]
    ) -> None:
        self.costs = {name: _fixed(cost, name) for name, cost in costs.items() if cost is not None}
        if rule is not None:
            if self.costs:
                raise ValueError("Give the scorer either a rule or costs, not both.")
            # A bad rule should fail now, and not in the middle of a search.
            apply_rule(rule, np.array([0.0, 1.0]), np.array([0.5, 0.5]))
            rule = representable(rule)[0]
        self.rule = rule
        self.pos_label = pos_label
        self.weight_request: bool | str | None = True

    @classmethod
    def of_actions(cls, actions: GivenActions, pos_label: object, **others: object) -> Self:
        pairs = actions.values() if isinstance(actions, Mapping) else ()
        if any(np.ndim(cost) for pair in pairs if isinstance(pair, tuple | list) for cost in pair):
            raise ValueError(
                "scorer takes the costs of actions only as numbers, as it cannot know which rows a "
                "fold holds. For costs by row, use compare_estimators, or call scorer()(estimator, "
                "X, y, actions=...) yourself."
            )
        checked = Actions.of(1, actions, {}, **others)
        if len(checked.names) == 2:
            return cls(None, pos_label, checked.between(0, 1).by_name())
        scorer = cls(None, pos_label, {})
        scorer.actions = dict(actions)
        return scorer

    def __call__(
        self,
        estimator: Estimator,
        X: FeaturesLike,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        actions: GivenActions | None = None,
    ) -> float:
        """Return minus the mean loss of the estimator's probabilities. Higher is better."""
        passed = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        labels, probability = forecast_of(
            estimator, X, y_true, self.pos_label, is_symmetric=self._is_symmetric
        )
        if (actions := actions or self.actions) is not None:
            others = {"rule": self.rule, **passed, **self.costs}
            checked = Actions.of(len(labels), actions, {"X": X, "y": y_true}, **others)
            rows = checked_rows(labels, probability, sample_weight, actions=checked)
            return -rows.mean(Measure("").values(rows, None))
        last = last_step(estimator)
        scores_decisions = self.rule is None or isinstance(self.rule, CostLoss)
        if scores_decisions and type(last).__name__ in _THRESHOLD_CLASSIFIERS:
            is_right = np.ravel(estimator.predict(X)) == np.ravel(y_true)
            probability = np.where(is_right, labels, 1 - labels)
        if self.rule is None and hasattr(last, "context_"):
            self._check_has(last.context_.decision.per_row_names, passed)
        rows = self._rows(labels, probability, sample_weight, passed, {"X": X, "y": y_true})
        return -self._mean_loss(rows)

    def _mean_loss(self, rows: Rows) -> float:
        if self.rule is None:
            return rows.mean(costs_of(rows).incurred(rows.y, acted_on(rows)))
        return rows.mean(apply_rule(self.rule, rows.y, rows.prediction))

    @property
    def _is_symmetric(self) -> bool:
        if self.rule is not None:
            return is_symmetric(self.rule)
        fp, fn, tp, tn = (self.costs.get(name, 0.0) for name in COST_NAMES)
        return fp == fn != 0 and tp == tn

    def _check_has(self, by_row: list[str], passed: Mapping[str, object]) -> None:
        """Refuse to score without a cost by row that the estimator was fitted with.

        Without metadata routing, that cost would silently count as 0.
        """
        if lost := [name for name in by_row if name not in self.costs and passed[name] is None]:
            self._refuse_missing(lost)

    def _refuse_missing(self, names: list[str]) -> NoReturn:
        raise ValueError(
            f"{self!r} did not get {' and '.join(names)}. Give scorer() the costs that are "
            "numbers. For costs by row, call sklearn.set_config(enable_metadata_routing=True), and "
            "pass them to the search's fit, or in cross_validate's params."
        )

    def _rows(
        self,
        labels: Floats,
        probability: Floats,
        sample_weight: ArrayLike | None,
        passed: Mapping[str, ArrayLike | None],
        aligned_with: Mapping[str, object],
    ) -> Rows:
        given = {name: cost for name, cost in passed.items() if cost is not None}
        self._check_routable(given)
        if self.rule is not None:
            return checked_rows(labels, probability, sample_weight, tables=True)
        given |= self.costs
        if missing := [name for name in ("fp", "fn") if name not in given]:
            self._refuse_missing(missing)
        costs = Costs.of(len(labels), **given, aligned_with=aligned_with)
        if not any(map(np.ndim, given.values())):
            check_ordinary(costs)
        return checked_rows(labels, probability, sample_weight, costs=costs)

    @property
    def _routable_costs(self) -> list[str]:
        """The costs that may come with the rows."""
        return [
            name for name in COST_NAMES if not (self.rule or self.actions or name in self.costs)
        ]

    def _check_routable(self, names: Mapping[str, object]) -> None:
        for name in names:
            if name not in self._routable_costs:
                raise TypeError(
                    f"{self!r} does not take {name}. To pass fp, fn, tp or tn with the rows, make "
                    "the scorer without a rule, a cutoff or that cost."
                )

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change what the scorer asks for under metadata routing.

        Parameters
        ----------
        **requests : bool, str or None
            For any of sample_weight, fp, fn, tp and tn: True to ask for it, which is the default,
            False to do without, or the other name under which it is passed.

        Returns
        -------
        self
        """
        weight_request = requests.pop("sample_weight", self.weight_request)
        self._check_routable(requests)
        self.weight_request = weight_request
        self.cost_requests = {**self.cost_requests, **requests}
        return self

    def get_metadata_routing(self) -> Any:
        """Return what the scorer asks for, as scikit-learn's ``MetadataRequest``."""
        from sklearn.utils.metadata_routing import MetadataRequest  # This import is slow.

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        for name in self._routable_costs:
            request.score.add_request(param=name, alias=self.cost_requests.get(name, True))
        return request

    def _accept_sample_weight(self) -> bool:
        """Tell a search that weights are accepted. It asks this when metadata routing is off."""
        return True

    # TunedThresholdClassifierCV takes a scorer apart, and reads these four private names.
    _sign = -1
    _get_metadata_request = get_metadata_routing

    @property
    def _kwargs(self) -> dict[str, object]:
        return {"pos_label": self.pos_label}

    def _score_func(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: object,
        sample_weight: ArrayLike | None = None,
        **passed: ArrayLike,
    ) -> float:
        """Return the mean loss of predicted classes, each taken as a probability of 0 or 1."""
        if self.actions is not None:
            raise ValueError("One threshold cannot choose among three or more actions.")
        truth, predicted = np.ravel(label_array(y_true)), np.ravel(y_pred)
        if pos_label is None:
            classes = np.union1d(truth, predicted)
            pos_label = (
                classes[positive_index(classes, None, is_symmetric=self._is_symmetric)]
                if len(classes) == 2
                else 1
            )
        labels, acted = (np.asarray(each == pos_label, np.float64) for each in (truth, predicted))
        loss = self._mean_loss(self._rows(labels, acted, sample_weight, passed, {"y": y_true}))
        if self.rule is not None and np.isinf(loss):
            raise ValueError(
                f"{rule_name(self.rule)} is infinite for a wrong yes or no, so it cannot tune a "
                "threshold. Use scorer(cutoff=...) or scorer(fp=..., fn=...)."
            )
        return loss

    def __repr__(self) -> str:
        fixed = [f"{name}={cost:g}" for name, cost in self.costs.items()]
        fixed += [f"actions={self.actions}"] if self.actions else []
        parts = fixed if self.rule is None else [rule_name(self.rule)]
        return f"scorer({', '.join([*parts, f'pos_label={self.pos_label!r}'])})"


def _fixed(cost: ArrayLike, name: str) -> float:
    if np.ndim(cost):
        raise ValueError(
            f"scorer takes {name} only as a number, as it cannot know which rows a fold holds. "
            f"Leave {name} out, call sklearn.set_config(enable_metadata_routing=True), and pass "
            "it to the search's fit, or in cross_validate's params."
        )
    return float(as_cost(cost, name, 1))
