"""Ask whether scikit-learn is using a classifier in a way that must give a wrong result.

scikit-learn does not tell an estimator who calls it, so this reads the call stack. Every function
and local variable that it relies on is named here. If one is renamed, nothing is found, and a test
fails. Searches and ensembles are asked about while they clone the classifier, since with ``n_jobs``
its ``fit`` runs in a worker that cannot see them.
"""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np

from boostloss.callers.stack import stack

# These train a clone on labels that they recoded to 0, 1, and so on. By module and function: the
# variable whose ``classes_`` are the labels as they were.
_RECODERS = {
    ("sklearn.model_selection._validation", "cross_val_predict"): "le",
    ("sklearn.ensemble._voting", "fit"): "self",
    ("sklearn.ensemble._stacking", "fit"): "self",
    ("sklearn.ensemble._bagging", "_parallel_build_estimators"): "ensemble",
}
# These call ``decision_function``. The variable is the method's name, or has it as ``method``.
_CALIBRATORS = {
    ("sklearn.calibration", "fit"): "self",
    ("sklearn.calibration", "predict_proba"): "self",
    ("sklearn.calibration", "_fit_classifier_calibrator_pair"): "method",
}
_SEARCH = "sklearn.model_selection._search", "evaluate_candidates"
_PIPELINES = {("sklearn.pipeline", "fit"): "X"}


def _variables(wanted: dict[tuple[str, str], str]) -> Iterator[Any]:
    """Yield the wanted variable of each of these functions that is running now."""
    for _, frame in stack():
        if name := wanted.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
            yield frame.f_locals.get(name)


def recoded_classes() -> list[list[Any]]:
    """Return the original classes of each running function that has recoded its labels."""
    return [list(each.classes_) for each in _variables(_RECODERS) if hasattr(each, "classes_")]


def is_temperature_scaling() -> bool:
    return any(getattr(each, "method", each) == "temperature" for each in _variables(_CALIBRATORS))


def is_changed_by_pipeline(column: str, values: Any) -> bool:
    """Return whether a Pipeline that is being fitted was given other numbers in this column."""
    for X in _variables(_PIPELINES):
        frame = nw.from_native(X, pass_through=True)
        is_whole = isinstance(frame, nw.DataFrame) and len(frame) == len(values)
        if is_whole and column in frame.columns and frame[column].dtype.is_numeric():
            given = frame[column].cast(nw.Float64).to_numpy()
            known = np.isfinite(given)  # To fill a blank is no change.
            return not np.allclose(given[known], values[known])
    return False


def search_by_own_score() -> tuple[Any, list[dict[str, Any]]]:
    """Return the estimator and candidates of a running search, if its ``score`` ranks them."""
    search, estimator, candidates = (
        next(_variables({_SEARCH: name}), None)
        for name in ("self", "base_estimator", "candidate_params")
    )
    return (estimator, candidates or []) if search and search.scoring is None else (None, [])
