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
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from boostloss._labels import agreed_pos_label, forecast_of, positive_index
from boostloss._rows import Rows
from boostloss._validation import Floats, as_sample_weight
from boostloss.evaluation._forecasts import checked_rows, frozen
from boostloss.evaluation._interval import QUANTILE
from boostloss.evaluation._measure import Measure
from boostloss.evaluation._standard_error import paired_standard_error
from boostloss.evaluation.comparison import baseline_name, has_evidence
from boostloss.evaluation.report import ModelResult, Report
from boostloss.losses.rules import Rule


def _final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that a fit argument needs to reach the classifier, and the classifier."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, final = _final_step(last)
    return ("" if get_config()["enable_metadata_routing"] else f"{name}__{prefix}"), final


def _settings(estimator: Any, *names: str) -> dict[str, Any]:
    """The estimator's parameters of these names, at any depth."""
    parameters = estimator.get_params()
    return {path: value for path, value in parameters.items() if path.rpartition("__")[2] in names}


def _prepare_for_costs(final: Any, names: list[str], per_row: bool, pos_label: object) -> bool:
    """Whether to pass these costs to ``fit``. If so, the classifier is made ready for them."""
    routing = get_config()["enable_metadata_routing"]
    takes_them = all(has_fit_parameter(final, name) for name in names)
    # A search takes no costs itself, but may route them to the classifier inside it.
    if not takes_them and not (
        routing and get_routing_for_object(final).consumes("fit", names) == set(names)
    ):
        return False
    aims = _settings(final, "pos_label")
    aims_elsewhere = any(aim is not None and aim != pos_label for aim in aims.values())
    settings = _settings(final, "cutoff", "fp", "fn").items()
    own = {path.rpartition("__")[2] for path, value in settings if value is not None}
    if "cutoff" in own or own == {"fp", "fn"} or (aims_elsewhere and not per_row):
        return False
    if aims_elsewhere:
        raise ValueError(
            f"The costs take {pos_label} as the positive class, but {type(final).__name__} has "
            "another pos_label. Give both the same pos_label."
        )
    final.set_params(**dict.fromkeys(aims, pos_label))
    if routing and takes_them:
        final.set_fit_request(**dict.fromkeys(names, True))
    return True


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
    fp: ArrayLike | None = None,
    fn: ArrayLike | None = None,
    tp: ArrayLike | None = None,
    tn: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    cv: Any = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    random_state: int | None = 0,
) -> Report:
    """Compare scikit-learn classifiers, by fitting and scoring them all on the same splits.

    Unlike `compare`, this shows how much a model varies with its training rows. Lower is better.

    Parameters
    ----------
    estimators : mapping
        Classifiers or pipelines with ``predict_proba``, by name. They are cloned, not changed.
    X, y : array-like
        The features and the class labels.
    rule : callable, optional
        A loss for each row, such as ``CostLoss(0.3)``. Give this or the costs.
    baseline : hashable, optional
        The name of the model that the others are measured against. The default is the first.
    fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
        The costs, as in `decide`. Every model is judged at each row's own cutoff. A classifier
        whose ``fit`` takes costs is also trained with them, unless it has a cutoff, or both fp and
        fn, of its own.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is, in training and in scoring.
    pos_label : optional
        The positive class. The default is the estimators' own ``pos_label``, or else 1 or True.
    cv : int, splitter or iterable, optional
        The splits, as in scikit-learn. The default is three rounds of five stratified folds.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that belong together. The default is then five folds that keep them whole.
    n_jobs : int, optional
        How many fits to run at once.
    progress : bool, default False
        Whether to show a progress bar.
    random_state : int or None, default 0
        Shuffles the default splits.

    Returns
    -------
    Report
        As from `compare`, with each model's ``split_costs``. The interval allows for overlapping
        training sets, by the correction of Nadeau and Bengio (2003).

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.linear_model import LogisticRegression
    >>> from boostloss.datasets import make_fanning_contours
    >>> X, y, _ = make_fanning_contours(1000, random_state=0)
    >>> models = {"prior": DummyClassifier(), "logistic": LogisticRegression()}
    >>> compare_estimators(models, X, y, fp=3, fn=7, cv=5)["logistic"].verdict
    'better'
    """
    given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
    cost_names = [name for name, cost in given.items() if cost is not None]
    labels = column_or_1d(np.asarray(y))
    measure = Measure.of(len(labels), rule, given, {"X": X, "y": y})
    baseline = baseline_name(estimators, baseline)
    X, labels, groups = indexable(X, labels, groups)
    weight = as_sample_weight(sample_weight, labels)
    classes, encoded = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y holds only one class. A comparison needs rows of at least two.")
    if len(classes) == 2:
        positive = positive_index(classes, agreed_pos_label(pos_label, estimators.values()))
        pos_label = classes[positive]
        encoded = encoded == positive
    elif not measure.takes_tables:
        raise ValueError(f"Costs need two classes, but y has {len(classes)}. Give a rule instead.")
    splits = list(_splitter(cv, labels, groups, random_state).split(X, labels, groups))
    if len(splits) < 2:
        raise ValueError("An interval needs at least two splits. For one test set, use compare.")
    rows = Rows(encoded.astype(np.float64), weight, costs=measure.costs)

    def cost(name: Hashable, train: Any, test: Any) -> float:
        model = clone(estimators[name])
        prefix, final = _final_step(model)
        extras: dict[str, Any] = {} if weight is None else {"sample_weight": weight[train]}
        if groups is not None and has_fit_parameter(final, "groups"):  # It validates by group.
            extras["groups"] = _safe_indexing(groups, train)
        if rows.costs and _prepare_for_costs(final, cost_names, rows.costs.per_row, pos_label):
            fold_costs = rows.costs.take(train).by_name()
            extras |= {each: fold_costs[each] for each in cost_names}
        prefixed = {prefix + each: value for each, value in extras.items()}
        model.fit(_safe_indexing(X, train), labels[train], **prefixed)
        forecast = forecast_of(model, _safe_indexing(X, test), labels[test], pos_label)
        held_out = rows.take(test)
        scored = checked_rows(*forecast, held_out.sample_weight, tables=True, costs=held_out.costs)
        return scored.mean(measure.values(scored, name))

    fits = [delayed(cost)(name, *split) for split in splits for name in estimators]
    finished = Parallel(n_jobs=n_jobs, return_as="generator")(fits)
    table = np.reshape(
        list(tqdm(finished, "Fitting", len(fits), disable=not progress)), (len(splits), -1)
    )
    costs: dict[Hashable, Floats] = dict(zip(estimators, frozen(table).T, strict=True))

    overlap = np.mean([len(labels[test]) / len(labels[train]) for train, test in splits])
    spread = stdtrit(len(splits) - 1, QUANTILE) * math.sqrt(1 + len(splits) * overlap)
    can_tell = has_evidence(rows if weight is None else rows.take(weight > 0))
    reference = float(costs[baseline].mean())
    results = {}
    for name, own in costs.items():
        if name == baseline:
            results[name] = ModelResult._of_baseline(reference, own)
            continue
        reach = float(spread * paired_standard_error(own - costs[baseline], Rows(own)))
        results[name] = ModelResult._against(
            reference,
            float(own.mean()),
            below=reach,
            above=reach,
            can_tell=can_tell,
            split_costs=own,
        )
    by_split = [measure.without_model(rows.take(test)) for _, test in splits]
    without_model = {key: float(np.mean([each[key] for each in by_split])) for key in by_split[0]}
    return Report._of(results, baseline, measure.name, f"over {len(splits)} splits", without_model)
