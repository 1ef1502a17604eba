"""Ask whether scikit-learn is using a classifier in a way that must give a wrong result.

scikit-learn does not tell an estimator who calls it, so this reads the call stack. The names below
are all that it relies on. If one of them changes, nothing is found, and a test fails.
"""

import inspect
from collections.abc import Iterator
from typing import Any

# These functions clone a classifier, and train it on labels that they recoded to 0, 1, and so on.
# By module and function: the local variable whose ``classes_`` are the labels as they were.
_RECODERS = {
    ("sklearn.model_selection._validation", "cross_val_predict"): "le",
    ("sklearn.ensemble._voting", "fit"): "self",
    ("sklearn.ensemble._stacking", "fit"): "self",
    ("sklearn.ensemble._bagging", "_parallel_build_estimators"): "ensemble",
}
# These functions call ``decision_function``. The value is the variable that holds the calibration's
# method, or the object whose ``method`` it is.
_CALIBRATORS = {
    ("sklearn.calibration", "fit"): "self",
    ("sklearn.calibration", "predict_proba"): "self",
    ("sklearn.calibration", "_fit_classifier_calibrator_pair"): "method",
}


def _variables(wanted: dict[tuple[str, str], str]) -> Iterator[Any]:
    """Yield the wanted variable of each of these functions that is running now."""
    frame = inspect.currentframe()
    while frame is not None:
        if name := wanted.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
            yield frame.f_locals.get(name)
        frame = frame.f_back


def recoded_classes() -> list[list[Any]]:
    """Return the original classes of each running function that has recoded its labels.

    Ask while being cloned. With ``n_jobs``, ``fit`` runs in a worker that cannot see them.
    """
    return [list(each.classes_) for each in _variables(_RECODERS) if hasattr(each, "classes_")]


def is_temperature_scaling() -> bool:
    return any(getattr(each, "method", each) == "temperature" for each in _variables(_CALIBRATORS))
