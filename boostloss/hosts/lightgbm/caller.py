"""What the objective and the metric do when LightGBM calls them."""

import re
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import lightgbm
import numpy as np

from boostloss.boosting import Caller, Outputs, Predictions, supplied_all_reduce
from boostloss.boosting.objective import Objective
from boostloss.data.checks import listed
from boostloss.data.rows import Rows
from boostloss.hosts._shared import refuse_class_weighting, refuse_unknown_scale
from boostloss.hosts.lightgbm import private
from boostloss.hosts.lightgbm.params import (
    RANK_METRICS,
    check_objective_params,
    given,
    is_on,
    metric_names,
    starts_at_zero,
    value_of,
)

_CUSTOM = ("none", "null", "custom", "na")
# Derivatives that are this much larger make a penalty on leaves negligible.
_PENALTY_BYPASS = 1e6


class LightGBMCaller(Caller[lightgbm.Booster]):
    @property
    def rounds(self) -> int:
        return self.booster.current_iteration()

    @property
    def n_threads(self) -> int:
        return int(value_of(self.booster.params, "num_threads", 0))

    @cached_property
    def _text(self) -> str:
        """The model up to its first tree. A train function's subclass would edit it."""
        return lightgbm.Booster.model_to_string(self.booster, num_iteration=1)

    @cached_property
    def _settings(self) -> dict[str, str]:
        """The parameters as LightGBM has read them, under their main names."""
        return dict(re.findall(r"^\[(\w+): (.*)\]$", self._text, re.MULTILINE))

    @property
    def can_rescale(self) -> bool:
        """Whether the workers can agree on a factor, which those of `lightgbm.dask` cannot."""
        n_workers = int(value_of(self.booster.params, "num_machines", 1))
        return n_workers == 1 or supplied_all_reduce.get() is not None

    def predictions(self) -> Predictions:
        if not self.can_rescale:
            self._refuse_cluster("a metric would show one worker's rows")
        name = str(value_of(self.booster.params, "objective", "regression")).lower()
        if name not in (*_CUSTOM, "binary", "cross_entropy", "xentropy"):
            refuse_unknown_scale(name, "binary")
        return "margin" if name in _CUSTOM else "probability"

    def check(self, objective: Objective, rows: Rows) -> None:
        check_objective_params(self._settings)
        estimator = self.arguments_of("fit").get("self")
        if getattr(estimator, "class_weight", None) is not None:
            refuse_class_weighting("class_weight")
        self._keep_metrics_off_margins()
        has_start = self._has_start(objective)
        # Workers agree on a start at the cutoff, and log-loss needs no rescaling from any start.
        agree = not objective.steps.narrowness if has_start else objective.steps.starts_at_cutoff
        if not (self.can_rescale or agree):
            self._refuse_cluster("they could agree neither on the base rate nor on a distant start")
        if self.rounds == 1 and not has_start and "\nnum_leaves=1\n" in self._text:
            _refuse_start(
                "the first tree made no split",
                "Check for constant features, and loosen min_data_in_leaf or min_gain_to_split",
            )

    def _refuse_cluster(self, cause: str) -> NoReturn:
        # After an error lightgbm.dask stays connected, and the worker's next training would hang.
        self.booster.free_network()
        raise ValueError(
            f"The workers of lightgbm.dask see only their own rows, so {cause}. Use "
            "boostloss.dask.train_lightgbm."
        )

    def _keep_metrics_off_margins(self) -> None:
        """Skip or refuse the built-in metrics that need probabilities, since they get log-odds."""
        call, fit = self.arguments_of("train"), self.arguments_of("fit")
        if call and not call["valid_sets"]:
            return
        names = metric_names(self._settings["metric"])
        if not (wrong := [name for name in names if name not in RANK_METRICS]):
            return
        # The classifier adds log-loss by itself, and can do without if there is another metric.
        is_asked = not fit or given(fit["self"].get_params(), "metric")
        if not is_asked and call["feval"] and all(map(callable, listed(fit["eval_metric"]))):
            private.skip_built_in_metrics(self.booster)
            return
        on, argument = (
            (" on the classifier itself", "fit(eval_metric") if fit else ("", "train(feval")
        )
        raise ValueError(
            f"Beside a custom objective, LightGBM would compute its metric {wrong[0]!r} on "
            f"log-odds, where it expects probabilities. Set metric='auc'{on}. Or set "
            f"metric='None' and pass {argument}=boostloss.beta_metric(0, 0)), which is "
            "log-loss. Or use boostloss.lightgbm.train, which gets these metrics right."
        )

    def _has_start(self, objective: Objective) -> bool:
        """Return whether the user set the start. A continued model's scores count as one."""
        has_scores = self.booster.train_set.get_field("init_score") is not None
        return has_scores or starts_at_zero(self._settings, objective)

    def first_derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        """Return derivatives that put the start into the first tree's leaves, as LightGBM does."""
        is_given = self._has_start(objective) or rows.prediction.any()
        # The classifier of LightGBM 3 keeps the weights from the objective.
        weighted = Rows(rows.y, self.booster.train_set.get_field("weight"))
        start = 0.0 if is_given else objective.start(weighted)
        moved = replace(rows, prediction=rows.prediction + start)
        gradient, hessian = self.later_derivatives(objective, moved)
        if not start:
            return gradient, hessian
        settings = self._settings
        if float(settings["max_delta_step"]) > 0:
            _refuse_start("max_delta_step would cut it short", "Leave max_delta_step out")
        if is_on(settings.get("use_quantized_grad")):
            _refuse_start("use_quantized_grad would round it", "Leave use_quantized_grad out")
        if settings["boosting"] == "dart" and objective.steps.starts_at_cutoff:
            _refuse_start("dart would shrink that tree", "Use boosting='gbdt'")
        is_penalised = float(settings["lambda_l1"]) or float(settings["lambda_l2"])
        factor = _PENALTY_BYPASS if is_penalised else 1.0
        # A leaf's value is -learning_rate * sum(gradient) / sum(hessian).
        with_start = gradient - start / float(settings["learning_rate"]) * np.float64(hessian)
        return np.asarray(factor * with_start, np.float32), hessian * np.float32(factor)

    def size_per_round(self, rows: Rows) -> float:
        """Measure the first tree, whose leaf counts include the rows of all workers."""
        found = re.search(r"^leaf_count=(.*)$", self._text, re.MULTILINE)
        counts = list(map(int, found[1].split())) if found else []
        splits, n_rows = max(len(counts) - 1, 1), sum(counts) or len(rows)
        return float(self._settings["learning_rate"]) * splits / n_rows


def _refuse_start(cause: str, remedy: str) -> NoReturn:
    raise ValueError(
        "LightGBM can store a custom objective's start only in the leaves of the first tree, and "
        f"{cause}. {remedy}, or use boostloss.lightgbm.train, which stores the start itself."
    )


CALLER = LightGBMCaller
