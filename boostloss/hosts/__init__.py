"""The boosting libraries that boostloss trains with, which it calls hosts: one folder each."""

import codecs
from functools import cache
from importlib import import_module
from os import PathLike

from boostloss.data.checks import Estimator
from boostloss.hosts.protocols import Host

# Each folder is named after its host's package, and is imported when a model of it is first seen.
# The values are the bytes with which the hosts' model files begin.
_HOSTS = {"xgboost": (b"{", b"binf"), "lightgbm": (b"tree",), "catboost": (b"CBM1",)}


@cache
def _host_named(package: str) -> Host[Estimator]:
    host: Host[Estimator] = import_module(f"{__name__}.{package}").HOST
    return host


def find_host(model: object) -> Host[Estimator] | None:
    """Return the host that a booster or an estimator belongs to, or None."""
    for base in type(model).__mro__:
        if (package := base.__module__.partition(".")[0]) in _HOSTS:
            return _host_named(package)
    return None


def host_of(model: object) -> Host[Estimator]:
    if (host := find_host(model)) is None:
        raise TypeError(
            "Expected a fitted XGBoost or LightGBM model, or a CatBoost one; got "
            f"{type(model).__name__}. Load a model file with its own library first."
        )
    return host


def host_name(model: object) -> str:
    """Return the name of the package that a booster or an estimator belongs to."""
    return type(host_of(model)).__module__.rpartition(".")[2]


def host_of_classifier(estimator: object) -> Host[Estimator]:
    if find_host(estimator) is None or not hasattr(estimator, "predict_proba"):
        raise TypeError(
            "estimator must be an LGBMClassifier or an XGBClassifier, or a CatBoostClassifier; got "
            f"{type(estimator).__name__}. In a Pipeline or a search, wrap the classifier itself. "
            "To keep a trained model as it is, wrap it in FrozenEstimator."
        )
    return host_of(estimator)


def host_of_file(path: str | PathLike[str]) -> Host[Estimator]:
    with open(path, "rb") as file:
        start = file.read(64).removeprefix(codecs.BOM_UTF8).lstrip()  # As an editor may leave it.
    for package, signature in _HOSTS.items():
        if start.startswith(signature):
            return _host_named(package)
    kind = "is not" if start else "is empty, and so is not"
    raise ValueError(
        f"{str(path)!r} {kind} a model file of XGBoost (.json or .ubj), LightGBM or CatBoost "
        "(.cbm). Write one with model.booster_.save_model."
    )


def default_estimator() -> Estimator:
    """Return the estimator that `TailoredClassifier` trains if it is given none."""
    return import_module(f"{__name__}.lightgbm.trainer").default_estimator()
