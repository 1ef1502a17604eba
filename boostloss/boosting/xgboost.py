"""Do in XGBoost what its built-in loss would do, and refuse what would go wrong beside ours."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from boostloss.boosting.arguments import is_one, refuse_class_weighting
from boostloss.boosting.cluster import all_reduce
from boostloss.boosting.derivatives import Derivatives
from boostloss.boosting.kernels.threads import Team, host_team
from boostloss.boosting.steps import Steps
from boostloss.boosting.training import Training
from boostloss.callers.xgboost import BINARY, WITH_LINK, WITHOUT_LINK, XGBoostCall, learner_of
from boostloss.data.checks import JsonObject, listed
from boostloss.data.rows import Rows

# These metrics are the same on log-odds as on probabilities.
_RANK_METRICS = ("auc", "map", "ndcg", "pre", "ams")
_RANK_FUNCTIONS = ("roc_auc_score", "average_precision_score")

# With the default of 1 for these limits, trees overfit the few rows near the cutoff, so each is
# raised by up to this much. Dividing the derivatives by 5 would do the same to the defaults, but
# would also act as five times the user's gamma, and five times a limit that they have raised.
_LIMITS = ("reg_lambda", "min_child_weight")
_ADDED_TO_LIMITS = 4.0


def is_linear(learner: JsonObject) -> bool:
    """Return whether these settings, from `learner_of`, are those of a linear booster."""
    return bool(learner["gradient_booster"]["name"] == "gblinear")


def step_settings(learner: JsonObject) -> dict[str, str]:
    """Return the learning rate and the penalties, from what `learner_of` gives."""
    booster = learner["gradient_booster"]
    booster = booster.get("gbtree", booster)  # Dart holds its trees' settings one level down.
    return dict(booster.get("tree_train_param") or booster["updater"]["linear_train_param"])


class XGBoostTraining(Training):
    @classmethod
    def of_call(cls, call: XGBoostCall, derivatives: Derivatives, rows: Rows) -> "XGBoostTraining":
        """Check and start the training that the one line has just been called for."""
        training = cls(call.booster)
        learner = learner_of(call.booster)
        _check_objective(call, learner)
        if call.evaluates:
            if learner["objective"]["name"] == "reg:squarederror":  # The default: none was named.
                training._keep_metrics_off_margins(call, learner)
            _check_metric_functions(getattr(call.estimator, "eval_metric", None))
        training.begin(derivatives, rows, call.training_data, learner)
        return training

    @property
    def rounds(self) -> int:
        return int(self.booster.num_boosted_rounds())

    def team(self) -> Team:
        return host_team("xgboost.core", int(learner_of(self.booster)["generic_param"]["nthread"]))

    def begin(self, derivatives: Derivatives, rows: Rows, data: Any, learner: JsonObject) -> None:
        """Prepare the booster for its first round on this data."""
        if derivatives.steps.narrowness and not is_linear(learner):
            settings = step_settings(learner)
            for name in _LIMITS:
                self._raise_limit(name, float(settings[name]), derivatives.steps)
        if not self.rounds:
            self._set_start(derivatives, rows, data, learner)

    def _raise_limit(self, name: str, given: float, steps: Steps) -> None:
        # A booster that is continued, and not told otherwise, has the limit that we left in it.
        earlier = float(self.booster.attr(f"boostloss_{name}") or "nan")
        if not math.isclose(given, earlier, rel_tol=1e-6):
            # A limit below 1 goes with small weights, or is meant to be off.
            raised = given + _ADDED_TO_LIMITS * steps.narrowness * min(given, 1)
            self.booster.set_param(name, raised)
            self.booster.set_attr(**{f"boostloss_{name}": str(raised)})

    def _set_start(
        self, derivatives: Derivatives, rows: Rows, data: Any, learner: JsonObject
    ) -> None:
        """Set base_score, unless the user has given a start."""
        has_link = learner["objective"]["name"] in WITH_LINK
        tree_settings = learner["gradient_booster"].get("gbtree_train_param", {})
        is_given = (
            learner["learner_model_param"]["boost_from_average"] == "0"  # So base_score was set.
            or tree_settings.get("process_type") == "update"
        )
        has_offsets = data.get_base_margin().size > 0
        if has_offsets:  # Log-loss still stores the base rate, for rows that come without one.
            is_given |= derivatives.steps.starts_at_cutoff
        else:
            default_margin = 0 if has_link else 0.5  # XGBoost's default base_score is 0.5.
            is_given |= bool((rows.prediction != default_margin).any())
        if all_reduce([is_given], "max")[0]:
            return
        start = derivatives.start(rows)
        # Given more than nine digits, XGBoost 2 falls back to 0.5.
        self._set(learner, base_score=f"{np.float32(expit(start) if has_link else start):.9g}")
        # This also refills XGBoost's cache, which would otherwise keep the old start.
        margins = self.booster.predict(data, output_margin=True, training=True)
        self._first_margins = None if has_offsets else margins.reshape(-1)

    def size_per_round(self, rows: Rows) -> float:
        learner = learner_of(self.booster)
        splits = 1
        if not is_linear(learner):
            first = self.booster if self.rounds == 1 else self.booster[:1]
            splits = max(first.get_dump()[0].count(":leaf=") - 1, 1)
        local = len(rows) if rows.sample_weight is None else np.count_nonzero(rows.sample_weight)
        n_rows = max(float(all_reduce([float(local)], "sum")[0]), 1)
        return float(step_settings(learner)["learning_rate"]) * splits / n_rows

    def _keep_metrics_off_margins(self, call: XGBoostCall, learner: JsonObject) -> None:
        """Turn off or refuse the built-in metrics that would get log-odds for probabilities."""
        named = [each["name"] if isinstance(each, dict) else each for each in learner["metrics"]]
        # "mape" begins like "map", but is no ranking metric.
        wrong = [name for name in named if not name.startswith(_RANK_METRICS) or name == "mape"]
        needs_default = not named and not call.has_metric_function
        if wrong or needs_default:
            what = f"the metric {wrong[0]!r}" if wrong else "its default metric"
            raise ValueError(
                f"XGBoost would compute {what} on log-odds, where it expects probabilities. Set "
                f"objective={BINARY!r} in the parameters, beside obj=."
            )
        if not named:
            self._set(learner, disable_default_eval_metric=1)

    def _set(self, learner: JsonObject, **params: object) -> None:
        """Set parameters, and repeat the step settings, which a linear booster would forget."""
        self.booster.set_param((step_settings(learner) if is_linear(learner) else {}) | params)


def _check_objective(call: XGBoostCall, learner: JsonObject) -> None:
    name = learner["objective"]["name"]
    if name not in (*WITH_LINK, *WITHOUT_LINK):
        raise ValueError(
            f"objective={name!r} would make predict misread the log-odds that boostloss "
            f"trains. Set objective={BINARY!r} in the parameters."
        )
    # From XGBoost 3.5, only a logistic objective keeps this parameter.
    params = learner["objective"].get("reg_loss_param") or call.params
    if not is_one(params.get("scale_pos_weight") or 1):
        refuse_class_weighting("scale_pos_weight")


def _check_metric_functions(metrics: object) -> None:
    """Refuse a scikit-learn metric that needs probabilities, since it would get log-odds."""
    for each in listed(metrics):
        is_known = getattr(each, "__module__", "").startswith("sklearn.metrics")
        if is_known and each.__name__ not in _RANK_FUNCTIONS:
            raise ValueError(
                f"Beside a custom objective, the metric {each.__name__} would be given log-odds in "
                "place of probabilities. Wrap it in a function that applies scipy.special.expit "
                "first, or use boostloss.metric."
            )
