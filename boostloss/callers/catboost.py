"""Read what CatBoost is doing when it looks at a custom objective, which it does before training.

It relies on these names:

- ``_prepare_train_params``, with ``params``, ``train_pool`` and ``init_model``;
- ``_train``, with the same three and ``test_pool``;
- ``cv``, with ``params`` and ``pool``;
- ``_tune_hyperparams``, with ``params`` and ``train_params``;
- ``get_params``.
"""

from typing import Any, Literal, NamedTuple

from boostloss.callers.stack import stack


class CatBoostCall(NamedTuple):
    stage: Literal["prepare", "train", "cv", "search"]
    params: dict[str, Any]  # This is CatBoost's own copy for the training.
    pool: Any
    init_model: Any = None
    evaluates: bool = True


def is_listing_params() -> bool:
    """Return whether CatBoost's nearest running function is ``get_params``."""
    names = (frame.f_code.co_name for package, frame in stack() if package == "catboost")
    return next(names, None) == "get_params"


def find_catboost_call() -> CatBoostCall | None:
    frames = [frame for package, frame in stack() if package == "catboost"]
    if not frames:
        return None
    name = frames[0].f_code.co_name
    given = frames[0].f_locals
    if name == "_train":
        pool, evaluates = given["train_pool"], bool(given["test_pool"])
        return CatBoostCall("train", given["params"], pool, given["init_model"], evaluates)
    if name == "cv":
        return CatBoostCall("cv", given["params"], given["pool"])
    if name == "_tune_hyperparams":
        return CatBoostCall("search", given["params"], given["train_params"]["train_pool"])
    if name == "_prepare_train_params" and frames[1].f_code.co_name != "_tune_hyperparams":
        return CatBoostCall("prepare", given["params"], given["train_pool"], given["init_model"])
    return None
