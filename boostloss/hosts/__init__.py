"""The boosting libraries that boostloss trains with, which it calls hosts: one folder each."""

from importlib import import_module
from typing import Any

from boostloss.hosts.protocols import Host

# Each folder is named after its host's package, and is imported when a model of it is first seen.
CLASSIFIERS = {"xgboost": "XGBClassifier", "lightgbm": "LGBMClassifier"}


def host_of(model: object) -> Host[Any]:
    """The host that a model, a booster or an estimator belongs to."""
    for kind in type(model).__mro__:
        if (package := kind.__module__.partition(".")[0]) in CLASSIFIERS:
            host: Host[Any] = import_module(f"{__name__}.{package}").HOST
            return host
    raise TypeError(
        "Expected an LGBMClassifier or an XGBClassifier, or a fitted XGBoost or LightGBM model; "
        f"got {type(model).__name__}. Load a model file with its own library first."
    )


def default_estimator() -> Any:
    """What `TailoredClassifier` trains if it is given no estimator."""
    from boostloss.hosts.lightgbm.trainer import default_estimator

    return default_estimator()
