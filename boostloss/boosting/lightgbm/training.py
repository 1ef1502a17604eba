"""A LightGBM training, and the start that it stores in the first tree, as LightGBM's loss does."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logit

from boostloss.boosting.arguments import refuse_class_weighting
from boostloss.boosting.cluster import base_rate_of, refuse_cluster, sees_all_workers
from boostloss.boosting.derivatives import Derivatives
from boostloss.boosting.kernels.threads import Team, host_team
from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.metrics import correct_metrics
from boostloss.boosting.lightgbm.params import (
    check_objective_params,
    is_on,
    starts_at_zero,
    value_of,
)
from boostloss.boosting.steps import Steps
from boostloss.boosting.training import Training
from boostloss.callers.lightgbm import LightGBMCall
from boostloss.data.checks import listed
from boostloss.data.rows import Rows


def edited(text: str, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> str:
    """Replace a pattern, and raise if it is absent, since the model would be silently wrong."""
    text, count = re.subn(pattern, replacement, text, flags=re.M)
    if not count:
        raise ValueError(
            f"This model's text has no line like {pattern!r}, so boostloss cannot complete it. "
            "LightGBM may have changed its format: upgrade boostloss."
        )
    return text


def shifted_trees(text: str, shift: float) -> str:
    """Return the text of trees with a number added to every node's value."""

    def add(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + shift) for value in line[2].split())

    text = edited(text, r"(\nleaf_value=)(.*)", add)
    text = re.sub(r"(\n(?:internal_value|leaf_const)=)(.*)", add, text)  # A tree may lack these.
    # LightGBM does the same for its own intercept, which `refit` would otherwise shrink.
    text = edited(text, r"^shrinkage=.*$", "shrinkage=1")
    # tree_sizes holds byte counts, which go stale. LightGBM does without it.
    return re.sub(r"^tree_sizes=.*\n", "", text, flags=re.M)


class LightGBMTraining(Training):
    @classmethod
    def of_call(
        cls, call: LightGBMCall, derivatives: Derivatives, rows: Rows
    ) -> "LightGBMTraining":
        """Check and start the training that the one line has just been called for."""
        training = cls(call.booster)
        settings = _settings_in(training._first_tree())
        check_objective_params(settings)
        if getattr(call.estimator, "class_weight", None) is not None:
            refuse_class_weighting("class_weight")
        correct_metrics(call.booster, are_named=_names_metrics(call))

        train_set = call.booster.train_set
        steps = derivatives.steps
        is_given = (
            train_set.get_field("init_score") is not None  # A continued model's scores count too.
            or bool(training.rounds or rows.prediction.any())
        )
        at_zero = starts_at_zero(settings, steps)
        # The workers of lightgbm.dask can share neither a base rate nor a `Lift`. A start at the
        # cutoff needs neither. From a start that we do not choose, only log-loss needs no lift.
        needs_sharing = steps.narrowness if is_given or at_zero else not steps.starts_at_cutoff
        if needs_sharing and not sees_all_workers(call.booster):
            cause = "they could agree neither on the base rate nor on a distant start"
            refuse_cluster(call.booster, cause)
        if not is_given:
            # The classifier of LightGBM 3 keeps the weights from the objective.
            weighted = Rows(rows.y, train_set.get_field("weight"))
            start = 0.0 if at_zero else derivatives.start(weighted)
            training._first_margins = np.full(len(rows), start)
            store = partial(training._store_start, start, weighted, steps)
            private.after_next_tree(call.booster, store)
        return training

    @property
    def rounds(self) -> int:
        return int(self.booster.current_iteration())

    def team(self) -> Team:
        return host_team("lightgbm.basic", int(value_of(self.booster.params, "num_threads", 0)))

    def _first_tree(self) -> str:
        """Return the model's text up to its first tree, and the parameters that follow it."""
        return str(self.booster.model_to_string(num_iteration=1))

    def _store_start(self, start: float, rows: Rows, steps: Steps) -> None:
        """Add the start to the tree that has just grown, and to the margins that LightGBM keeps."""
        text = self._first_tree()
        settings = _settings_in(text)
        leaves = _numbers_in(text, "leaf_value")
        if len(leaves) == 1 and sees_all_workers(self.booster):
            start = float(logit(base_rate_of(rows)))  # It is the best model without a split.
        # In two cases the booster must continue a model that holds the start: LightGBM has no call
        # to set a linear leaf, and dart would shrink the first tree, and the start with it.
        loses_cutoff = settings["boosting"] == "dart" and steps.starts_at_cutoff
        if is_on(settings.get("linear_tree")) or loses_cutoff:
            private.replace_first_tree(self.booster, shifted_trees(text, start), start)
            return
        for leaf, value in enumerate(leaves):
            private.set_first_leaf(self.booster, leaf, value + start)
        n_data_sets = 1 + len(self.booster.valid_sets)
        private.shift_margins(self.booster, dict.fromkeys(range(n_data_sets), start))

    def size_per_round(self, rows: Rows) -> float:
        """Measure the first tree, whose leaf counts include the rows of all workers."""
        text = self._first_tree()
        counts = _numbers_in(text, "leaf_count")
        splits = max(len(counts) - 1, 1)
        return float(_settings_in(text)["learning_rate"]) * splits / (sum(counts) or len(rows))


def _settings_in(text: str) -> dict[str, str]:
    """Return a model's parameters as LightGBM has read them, under their main names."""
    return dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))


def _numbers_in(text: str, key: str) -> list[float]:
    found = re.search(rf"^{key}=(.*)$", text, re.MULTILINE)
    return list(map(float, found[1].split())) if found else []


def _names_metrics(call: LightGBMCall) -> bool:
    """Return whether the user named a built-in metric. An estimator adds one by itself."""
    if call.estimator is None:
        return bool(value_of(call.booster.params, "metric", ""))
    in_fit = any(isinstance(each, str) for each in listed(call.eval_metric))
    return in_fit or bool(value_of(call.estimator.get_params(), "metric", ""))
