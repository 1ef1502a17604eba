"""What the objective and the metric do when XGBoost calls them."""

import numpy as np
import xgboost
from scipy.special import expit

from boostloss.boosting import Caller, Outputs, Predictions, all_reduce
from boostloss.boosting.objective import Objective
from boostloss.data.checks import JsonObject
from boostloss.data.rows import Rows
from boostloss.hosts._shared import (
    check_user_metrics,
    is_one,
    refuse_class_weighting,
    refuse_unknown_scale,
)
from boostloss.hosts.xgboost.model import (
    BINARY,
    WITH_LINK,
    WITHOUT_LINK,
    is_linear,
    learner_of,
    step_settings,
)

_RANK_METRICS = ("auc", "map", "ndcg", "pre", "ams")  # These are the same on log-odds.


class XGBoostCaller(Caller[xgboost.Booster]):
    @property
    def rounds(self) -> int:
        return self.booster.num_boosted_rounds()

    @property
    def n_threads(self) -> int:
        return int(learner_of(self.booster)["generic_param"]["nthread"])

    def predictions(self) -> Predictions:
        if self.frame.f_locals["output_margin"]:
            return "margin"
        name = learner_of(self.booster)["objective"]["name"]
        if name not in (*WITH_LINK, "binary:logitraw"):
            refuse_unknown_scale(name, BINARY)
        return "probability" if name in WITH_LINK else "margin"

    def check(self, objective: Objective, rows: Rows) -> None:
        learner = learner_of(self.booster)
        name = learner["objective"]["name"]
        if name not in (*WITH_LINK, *WITHOUT_LINK):
            raise ValueError(
                f"objective={name!r} would make predict misread the log-odds that boostloss "
                f"trains. Set objective={BINARY!r} in the parameters."
            )
        if not is_one(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)):
            refuse_class_weighting("scale_pos_weight")
        if name in WITHOUT_LINK:
            self._keep_metrics_off_margins(learner)
        fit = self.arguments_of("fit")
        if fit.get("eval_set"):
            check_user_metrics(fit["self"].eval_metric)

    def _keep_metrics_off_margins(self, learner: JsonObject) -> None:
        """Turn off or refuse the built-in metrics that would get log-odds for probabilities."""
        call = self.arguments_of("train", "cv")
        if "evals" in call and not call["evals"]:
            return
        asked = [each["name"] if isinstance(each, dict) else each for each in learner["metrics"]]
        wrong = [name for name in asked if not name.startswith(_RANK_METRICS) or name == "mape"]
        has_user_metric = call.get("custom_metric") or call.get("feval")
        if wrong or (call and not asked and not has_user_metric):
            what = f"the metric {wrong[0]!r}" if wrong else "its default metric"
            raise ValueError(
                f"XGBoost would compute {what} on log-odds, where it expects probabilities. Set "
                f"objective={BINARY!r} in the parameters, beside obj=."
            )
        if not asked and learner["learner_train_param"]["disable_default_eval_metric"] == "0":
            self._set(learner, disable_default_eval_metric=1)

    def first_derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        learner, data = learner_of(self.booster), self.frame.f_locals["dtrain"]
        has_link = learner["objective"]["name"] in WITH_LINK
        refreshes = learner["gradient_booster"].get("gbtree_train_param", {}).get("process_type")
        is_given = (
            learner["learner_model_param"]["boost_from_average"] == "0"  # So base_score was set.
            or refreshes == "update"
            or data.get_base_margin().size > 0
            or bool((rows.prediction != (0 if has_link else 0.5)).any())
        )
        if not all_reduce([is_given], "max")[0]:
            start = objective.start(rows)
            # Given more than nine digits, XGBoost 2 falls back to 0.5.
            self._set(learner, base_score=f"{np.float32(expit(start) if has_link else start):.9g}")
            # This also refills XGBoost's cache, which would otherwise keep the old start.
            margin = self.booster.predict(data, output_margin=True, training=True)
            rows = Rows(rows.y, rows.sample_weight, prediction=margin.reshape(-1))
        return self.later_derivatives(objective, rows)

    @property
    def scale(self) -> float:
        """The factor on the gradient and the Hessian, which strengthens the limits on a leaf.

        XGBoost's default limits are too weak for a tailored loss, so they are made five times as
        strong. Limits that the user has raised keep their meaning.
        """
        limits = step_settings(learner_of(self.booster))
        on_hessian = max(
            1, *(float(limits.get(name, 1)) for name in ("min_child_weight", "lambda"))
        )
        return min(
            1, on_hessian / 5 + sum(float(limits.get(name, 0)) for name in ("gamma", "alpha"))
        )

    def _set(self, learner: JsonObject, **params: object) -> None:
        """Set parameters, and repeat the step settings, which a linear booster would forget."""
        self.booster.set_param((step_settings(learner) if is_linear(learner) else {}) | params)

    def size_per_round(self, rows: Rows) -> float:
        learner = learner_of(self.booster)
        splits = 1
        if not is_linear(learner):
            first = self.booster if self.rounds == 1 else self.booster[:1]
            splits = max(first.get_dump()[0].count(":leaf=") - 1, 1)
        local = len(rows) if rows.sample_weight is None else np.count_nonzero(rows.sample_weight)
        n_rows = max(float(all_reduce([float(local)], "sum")[0]), 1)
        return float(step_settings(learner)["learning_rate"]) * splits / n_rows


CALLER = XGBoostCaller
