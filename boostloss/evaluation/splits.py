"""Compare estimators over repeated train and test splits."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, column_or_1d, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from boostloss._labels import agreed_pos_label, forecast_of, positive_index
from boostloss._rows import Rows
from boostloss._validation import Floats, as_sample_weight
from boostloss.evaluation._forecasts import checked_rows, frozen
from boostloss.evaluation._standard_error import paired_standard_error
from boostloss.evaluation.comparison import Measure, baseline_name
from boostloss.evaluation.report import ModelResult, Report
from boostloss.losses.rules import Rule


def _final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that a fit argument needs to reach the classifier, and the classifier."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, final = _final_step(last)
    return ("" if get_config()["enable_metadata_routing"] else f"{name}__{prefix}"), final


def _splitter(cv: Any, y: Any, groups: Any, random_state: Any) -> Any:
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        return StratifiedGroupKFold(cv or 5)
    if cv is None:
        return RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=random_state)
    return check_cv(cv, y, classifier=True)


def compare_estimators(
    estimators: Mapping[Any, Any],
    X: Any,
    y: ArrayLike,
    *,
    rule: Rule | None = None,
    baseline: Hashable | None = None,
    fp: float | None = None,
    fn: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    cv: Any = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    random_state: int | None = 0,
) -> Report:
    """`compare` for scikit-learn classifiers, which are fitted and scored on the same splits.

    ``cv`` is as in scikit-learn. The default is three rounds of five stratified folds, shuffled by
    ``random_state``; with ``groups``, five folds that keep groups whole. The interval allows for
    overlapping training sets, by the correction of Nadeau and Bengio (2003).
    """
    measure, baseline = Measure.of(rule, fp, fn), baseline_name(estimators, baseline)
    X, labels, groups = indexable(X, column_or_1d(np.asarray(y)), groups)
    weight, classes = as_sample_weight(sample_weight, labels), np.unique(labels)
    if len(classes) < 2:
        raise ValueError("y holds only one class.")
    if len(classes) == 2:
        pos_label = classes[
            positive_index(classes, agreed_pos_label(pos_label, estimators.values()))
        ]
    splits = list(_splitter(cv, labels, groups, random_state).split(X, labels, groups))
    if len(splits) < 2:
        raise ValueError("An interval needs at least two splits. For one test set, use compare.")

    def cost(name: Hashable, train: Any, test: Any) -> float:
        model = clone(estimators[name])
        prefix, final = _final_step(model)
        extras = {} if weight is None else {f"{prefix}sample_weight": weight[train]}
        if groups is not None and has_fit_parameter(final, "groups"):  # for its own validation
            extras[f"{prefix}groups"] = _safe_indexing(groups, train)
        model.fit(_safe_indexing(X, train), labels[train], **extras)
        forecast = forecast_of(model, _safe_indexing(X, test), labels[test], pos_label)
        rows = checked_rows(*forecast, None if weight is None else weight[test], tables=True)
        return rows.mean(measure.values(rows, name))

    fits = [delayed(cost)(name, *split) for split in splits for name in estimators]
    finished = Parallel(n_jobs=n_jobs, return_as="generator")(fits)
    table = np.reshape(
        list(tqdm(finished, "Fitting", len(fits), disable=not progress)), (len(splits), -1)
    )
    costs: dict[Hashable, Floats] = dict(zip(estimators, frozen(table).T, strict=True))

    overlap = np.mean([len(labels[test]) / len(labels[train]) for train, test in splits])
    spread = stdtrit(len(splits) - 1, 0.975) * math.sqrt(1 + len(splits) * overlap)
    reference, results = float(costs[baseline].mean()), {}
    for name, own in costs.items():
        differences = own - costs[baseline]
        half_width = float(spread * paired_standard_error(differences, Rows(differences)))
        results[name] = (
            ModelResult.of_baseline(reference, own)
            if name == baseline
            else ModelResult.against(reference, float(own.mean()), half_width, own)
        )
    return Report(results, baseline, measure.name, f"over {len(splits)} splits")
