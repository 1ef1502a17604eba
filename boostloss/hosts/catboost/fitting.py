"""Call CatBoost's own ``fit``, and find the learning rate that it would choose."""

import re
from types import SimpleNamespace
from typing import Any

import catboost
import numpy as np

from boostloss.data.checks import ParamsLike
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import refuse_missing_gpu
from boostloss.hosts.catboost.params import LOGGING, STOPPING, refuse_on_gpu, without
from boostloss.hosts.catboost.pools import has_hard_labels, labels_of

# With any of these, CatBoost uses FIXED_RATE, and chooses no rate for the data.
_FIXES_THE_RATE = (
    "l2_leaf_reg",
    "reg_lambda",
    "leaf_estimation_iterations",
    "leaf_estimation_method",
)
FIXED_RATE = 0.03


def fitted(params: ParamsLike, pool: catboost.Pool, **options: Any) -> catboost.CatBoostClassifier:
    with keeping_interrupts():
        try:
            return catboost.CatBoostClassifier(**params).fit(pool, **options)
        except catboost.CatBoostError as error:
            # A callback that raises it to stop the training ends up as the text of a traceback.
            if re.search(r"^KeyboardInterrupt\b", str(error), re.MULTILINE):
                raise KeyboardInterrupt from None
            # After its first failure to find a driver or a card, it gives the last of these.
            if re.search(r"CUDA error (35|100):|State == nullptr", str(error)):
                refuse_missing_gpu("task_type", error)
            raise


def default_learning_rate(
    params: ParamsLike, pool: catboost.Pool, *, keeps_best: bool = False
) -> float:
    """Return the rate that CatBoost would choose for Logloss, as it does not for a custom loss.

    It chooses a higher one if it ``keeps_best``, which is the best round on an eval set.
    """
    if any(name in params for name in _FIXES_THE_RATE):
        return FIXED_RATE
    refuse_on_gpu(params, "finding its default learning rate", "Set learning_rate")
    quiet = without(params, *LOGGING, *STOPPING, "eval_metric", "save_snapshot", "train_dir")
    quiet |= {"logging_level": "Silent", "allow_writing_files": False}
    if not has_hard_labels(pool):
        quiet["target_border"] = float(np.mean(labels_of(pool)))
    one_round = SimpleNamespace(after_iteration=lambda info: False)  # This callback stops it.
    model = fitted(quiet, pool, eval_set=pool if keeps_best else None, callbacks=[one_round])
    return float(model.learning_rate_)
