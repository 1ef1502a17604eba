"""The boosting libraries that boostloss trains with, which it calls hosts: one folder each."""

from functools import cache
from importlib import import_module
from typing import Any

from boostloss.hosts.protocols import Host

# Each folder is named after its host's package, and is imported when a model of it is first seen.
CLASSIFIERS = {
    "xgboost": "XGBClassifier",
    "lightgbm": "LGBMClassifier",
    "catboost": "CatBoostClassifier",
}


@cache
def _host_of_type(kind: type) -> Host[Any] | None:
    for base in kind.__mro__:
        if (package := base.__module__.partition(".")[0]) in CLASSIFIERS:
            host: Host[Any] = import_module(f"{__name__}.{package}").HOST
            return host
    return None


def find_host(model: object) -> Host[Any] | None:
    """The host that a booster or an estimator belongs to, if any."""
    kind: type = type(model)
    return _host_of_type(kind)


def host_of(model: object) -> Host[Any]:
    if (host := find_host(model)) is None:
        raise TypeError(
            "Expected a fitted XGBoost or LightGBM model, or a CatBoost one; got "
            f"{type(model).__name__}. Load a model file with its own library first."
        )
    return host


def host_of_classifier(estimator: object) -> Host[Any]:
    if find_host(estimator) is None or not hasattr(estimator, "predict_proba"):
        raise TypeError(
            "estimator must be an LGBMClassifier or an XGBClassifier, or a CatBoostClassifier; got "
            f"{estimator!r}."
        )
    return host_of(estimator)


def default_estimator() -> Any:
    """What `TailoredClassifier` trains if it is given no estimator."""
    from boostloss.hosts.lightgbm.trainer import default_estimator

    return default_estimator()
