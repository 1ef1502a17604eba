"""A rule, or the costs of a decision, as a scikit-learn scorer."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Estimator, FeaturesLike, Params, ParamsLike
from boostloss.data.labels import forecast_of, label_array, last_step, positive_index
from boostloss.decisions.actions import GivenActions
from boostloss.decisions.budget import as_budget
from boostloss.decisions.costs import COST_NAMES, as_cost
from boostloss.evaluation.measure import Measure, stated_rule
from boostloss.losses.beta import costs_in
from boostloss.losses.rules import CostLoss, Rule, apply_rule, is_symmetric, rule_name

# These have a threshold of their own, so their ``predict`` is scored.
_THRESHOLD_CLASSIFIERS = ("TunedThresholdClassifierCV", "FixedThresholdClassifier")
_ROUTING = (
    "call sklearn.set_config(enable_metadata_routing=True), and pass the costs by row to the "
    "search's fit, or in cross_validate's params"
)


class RuleScorer:
    """The scorer that `scorer` returns.

    It does not use ``make_scorer``, which guesses the positive class and hides the model's classes.
    """

    # Scorers that were pickled without these attributes get them from the class.
    costs: Mapping[str, float | str] = MappingProxyType({})  # A string names a column of X.
    cost_requests: Mapping[str, bool | str | None] = MappingProxyType({})
    actions: GivenActions | None = None  # Two actions become costs, and only more are kept here.
    budget: int | float | None = None

    def __init__(
        self,
        rule: Rule | None,
        pos_label: object,
        costs: ParamsLike,
        actions: GivenActions | None,
        budget: object,
    ) -> None:
        if actions is not None:
            if any(map(np.ndim, costs_in(actions))):
                raise ValueError(
                    "scorer takes the costs of actions only as numbers, as it cannot know which "
                    "rows a fold holds. For costs by row, use compare_estimators, or call "
                    "scorer()(estimator, X, y, actions=...) yourself."
                )
            if yes_or_no := Measure.of(1, None, {}, {}, budget, actions).costs:
                costs = yes_or_no.by_name()
            else:
                self.actions = dict(actions)
        self.costs = {name: _fixed(cost, name) for name, cost in costs.items()}
        if rule is not None:
            # A bad rule should fail now, and not in the middle of a search.
            apply_rule(rule, np.array([0.0, 1.0]), np.array([0.5, 0.5]))
            Measure.of(1, rule, {}, {}, budget, None)
        self.rule = rule
        self.pos_label = pos_label
        self.budget = None if budget is None else as_budget(budget)
        self.weight_request: bool | str | None = True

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
        from boostloss.data.columns import with_named_costs  # This import is slow.

        costs = with_named_costs(X, self._with_own({"fp": fp, "fn": fn, "tp": tp, "tn": tn}))
        labels, probability = forecast_of(
            estimator, X, y_true, self.pos_label, is_symmetric=self._is_symmetric
        )
        actions = actions or self.actions
        last = last_step(estimator)
        scores_decisions = actions is None and isinstance(self.rule, CostLoss | None)
        if scores_decisions and type(last).__name__ in _THRESHOLD_CLASSIFIERS:
            is_right = np.ravel(estimator.predict(X)) == np.ravel(y_true)
            probability = np.where(is_right, labels, 1 - labels)
        if self.rule is None and actions is None and hasattr(last, "context_"):
            # Without metadata routing, a tp or tn by row reaches fit alone, and would count as 0.
            self._require(last.context_.decision.per_row_names, costs)
        measure = self._measure(len(labels), costs, {"X": X, "y": y_true}, actions)
        return -measure.mean_loss(labels, probability, sample_weight)

    def _measure(self, n_rows: int, costs: Params, aligned: Params, actions: object) -> Measure:
        if self.rule is None and actions is None and (costs or self.budget is None):
            self._require(["fp", "fn"], costs)
        rule = stated_rule(self.rule, None, costs, actions)
        return Measure.of(n_rows, rule, costs, aligned, self.budget, actions)

    @property
    def _is_symmetric(self) -> bool:
        if self.budget is not None:
            return False
        if self.rule is not None:
            return is_symmetric(self.rule)
        fp, fn, tp, tn = (self.costs.get(name, 0.0) for name in COST_NAMES)
        return fp == fn != 0 and tp == tn

    def _with_own(self, passed: ParamsLike) -> Params:
        """Return the costs that came with the rows, together with the scorer's own."""
        given = {name: cost for name, cost in passed.items() if cost is not None}
        self._check_routable(given)
        return given | dict(self.costs)

    def _require(self, names: list[str], costs: ParamsLike) -> None:
        if missing := [name for name in names if name not in costs]:
            raise ValueError(
                f"{self!r} did not get {' and '.join(missing)}. Give scorer() each cost as a "
                f"number or as the name of a column of X. Or else {_ROUTING}."
            )

    @property
    def _routable_costs(self) -> list[str]:
        """The costs that may come with the rows."""
        return [] if self.rule or self.actions else [k for k in COST_NAMES if k not in self.costs]

    def _check_routable(self, names: Mapping[str, object]) -> None:
        for name in names:
            if isinstance(column := self.costs.get(name), str):
                raise ValueError(
                    f"{name} names the column {column!r}, and was also passed. Give it only once."
                )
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
        if columns := [cost for cost in self.costs.values() if isinstance(cost, str)]:
            raise ValueError(
                f"TunedThresholdClassifierCV does not show X to a scorer, so the column "
                f"{columns[0]!r} cannot be read. Leave that cost out of scorer(), {_ROUTING}."
            )
        if self.budget is not None:
            raise ValueError("A budget sets the threshold itself, so there is none to tune.")
        truth, predicted = np.ravel(label_array(y_true)), np.ravel(y_pred)
        if pos_label is None:
            classes = np.union1d(truth, predicted)
            pos_label = 1
            if len(classes) == 2:
                pos_label = classes[positive_index(classes, None, is_symmetric=self._is_symmetric)]
        labels, acted = (np.asarray(each == pos_label, np.float64) for each in (truth, predicted))
        measure = self._measure(len(labels), self._with_own(passed), {"y": y_true}, None)
        loss = measure.mean_loss(labels, acted, sample_weight)
        if self.rule is not None and np.isinf(loss):
            raise ValueError(
                f"{rule_name(self.rule)} is infinite for a wrong yes or no, so it cannot tune a "
                "threshold. Use scorer(cutoff=...) or scorer(fp=..., fn=...)."
            )
        return loss

    def __repr__(self) -> str:
        parts = [] if self.rule is None else [rule_name(self.rule)]
        for name, cost in self.costs.items():
            parts.append(f"{name}={cost!r}" if isinstance(cost, str) else f"{name}={cost:g}")
        others = {"actions": self.actions, "budget": self.budget}
        parts += [f"{name}={each}" for name, each in others.items() if each is not None]
        return f"scorer({', '.join([*parts, f'pos_label={self.pos_label!r}'])})"


def _fixed(cost: ArrayLike, name: str) -> float | str:
    if np.ndim(cost):
        raise ValueError(
            f"scorer takes {name} only as a number or as the name of a column of X, as it cannot "
            f"know which rows a fold holds. Name the column. Or leave {name} out, {_ROUTING}."
        )
    return cost if isinstance(cost, str) else float(as_cost(cost, name, 1))
