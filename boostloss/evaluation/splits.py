"""Compare estimators over repeated train and test splits."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, column_or_1d, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from boostloss.data.checks import Array, Estimator, FeaturesLike, Floats, Params, as_sample_weight
from boostloss.data.columns import with_named_costs
from boostloss.data.labels import agreed_pos_label, forecast_of, label_array, positive_index
from boostloss.data.rows import Rows
from boostloss.decisions.actions import GivenActions
from boostloss.decisions.costs import COST_NAMES
from boostloss.evaluation._miscalibration import saving_by_calibration
from boostloss.evaluation.comparison import baseline_name, has_evidence
from boostloss.evaluation.forecasts import as_groups, read_only, weighted_only
from boostloss.evaluation.interval import QUANTILE, lack_of_evidence
from boostloss.evaluation.measure import Measure, stated_rule
from boostloss.evaluation.report import ModelResult, Report
from boostloss.losses.rules import Rule, is_symmetric

# A classifier that has one of these parameters takes no costs beside it.
_DECISIONS = {"cutoff", "min_recall", "max_fpr", "min_precision"}


class _Score(NamedTuple):
    """How one model did on one split."""

    cost: float
    totals: Floats  # See `Measure.totals`.
    probability: Floats


def _final_step(estimator: Estimator) -> tuple[str, Estimator]:
    """Return the prefix that a fit argument needs to reach the classifier, and the classifier."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, final = _final_step(last)
    return ("" if get_config()["enable_metadata_routing"] else f"{name}__{prefix}"), final


def _settings(estimator: Estimator, *names: str) -> Params:
    """Return the estimator's parameters of these names, at any depth."""
    parameters = estimator.get_params()
    return {path: value for path, value in parameters.items() if path.rpartition("__")[2] in names}


def _stated(estimator: Estimator, *names: str) -> set[str]:
    """Return those of these parameter names that have a value, at any depth."""
    settings = _settings(estimator, *names).items()
    return {path.rpartition("__")[2] for path, value in settings if value is not None}


def _has_other_pos_label(estimator: Estimator, pos_label: object) -> bool:
    aims = _settings(estimator, "pos_label").values()
    return any(aim is not None and aim != pos_label for aim in aims)


def _aim_at_cutoff(final: Estimator, cutoff: float, pos_label: object) -> None:
    """Give the cutoff to a classifier that learns for a decision, if it states none itself."""
    learns_for_one = has_fit_parameter(final, "fp") and "cutoff" in final.get_params()
    stated = _stated(final, *_DECISIONS, *COST_NAMES, "budget")
    if learns_for_one and not stated and not _has_other_pos_label(final, pos_label):
        final.set_params(cutoff=cutoff, **dict.fromkeys(_settings(final, "pos_label"), pos_label))


def _costs_to_pass(final: Estimator, costs: Params, pos_label: object) -> Params:
    """Return the costs that this classifier's ``fit`` should get, and prepare it for them."""
    stated = _stated(final, *_DECISIONS, *COST_NAMES)
    names = [name for name in costs if name not in stated]
    if not names or stated & _DECISIONS or {"fp", "fn"} <= stated:
        return {}
    is_routing = get_config()["enable_metadata_routing"]
    takes_them = all(has_fit_parameter(final, name) for name in names)
    # A search takes no costs itself, but may route them to the classifier inside it.
    routes_them = is_routing and get_routing_for_object(final).consumes("fit", names) == set(names)
    if not (takes_them or routes_them):
        return {}
    if _has_other_pos_label(final, pos_label):
        if not any(map(np.ndim, costs.values())):
            return {}
        raise ValueError(
            f"The costs take {pos_label} as the positive class, but {type(final).__name__} has "
            "another pos_label. Give both the same pos_label."
        )
    final.set_params(**dict.fromkeys(_settings(final, "pos_label"), pos_label))
    if is_routing and takes_them:
        final.set_fit_request(**dict.fromkeys(names, True))
    return {name: costs[name] for name in names}


def _splitter(cv: Any, y: Array, groups: ArrayLike | None, random_state: int | None) -> Any:
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        return StratifiedGroupKFold(cv or 5)
    if cv is None:
        return RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=random_state)
    return check_cv(cv, y, classifier=True)


def _pooled(rows: Rows, splits: list[tuple[Array, Array]], scores: list[_Score]) -> Rows:
    """Return each row that was ever held out, once, with the last forecast made for it."""
    probability = np.full(len(rows), np.nan)
    for (_, test), score in zip(splits, scores, strict=True):
        probability[test] = score.probability
    return weighted_only(replace(rows, prediction=probability).take(~np.isnan(probability)))


def compare_estimators(
    estimators: Mapping[Any, Estimator],
    X: FeaturesLike,
    y: ArrayLike,
    *,
    rule: Rule | None = None,
    baseline: Hashable | None = None,
    cutoff: float | None = None,
    fp: ArrayLike | str | None = None,
    fn: ArrayLike | str | None = None,
    tp: ArrayLike | str | None = None,
    tn: ArrayLike | str | None = None,
    budget: int | float | None = None,
    actions: GivenActions | None = None,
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
        A loss for each row, such as ``LogLoss()``. Give this, a cutoff, costs or actions.
    baseline : hashable, optional
        The name of the model that the others are measured against. The default is the first.
    cutoff : float, optional
        Each model flags the rows whose probability is above this. A false alarm then costs
        ``cutoff`` and a miss ``1 - cutoff``, as with ``rule=CostLoss(cutoff)``. A classifier
        whose ``fit`` takes costs is also given this cutoff, unless it has a decision of its own.
    fp, fn, tp, tn : float, str or array-like of shape (n_rows,), optional
        The costs, as in `decide`, or the names of the columns of X that hold them. Every model is
        scored at each row's own cutoff. A classifier whose ``fit`` takes costs is also trained with
        them, unless it has a cutoff, a target, or both fp and fn, of its own.
    budget : int or float, optional
        The most rows that each model may flag in each test fold, as in `compare`. The models are
        scored under it, but not trained for it.
    actions : dict, optional
        Each action's two costs, as in `decide`. With three or more, the models are scored on them
        but not trained for them.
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
        training sets, by the correction of Nadeau and Bengio (2003). The rates are over all splits.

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
    given = with_named_costs(X, {"fp": fp, "fn": fn, "tp": tp, "tn": tn})
    labels = column_or_1d(label_array(y))
    rule = stated_rule(rule, cutoff, given, actions)
    measure = Measure.of(len(labels), rule, given, {"X": X, "y": y}, budget, actions)
    baseline = baseline_name(estimators, baseline)
    X, labels, groups = indexable(X, labels, groups)
    weight = as_sample_weight(sample_weight, labels)
    classes, encoded = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y holds only one class. A comparison needs rows of at least two.")
    if len(classes) == 2:
        aimed = agreed_pos_label(pos_label, estimators.values())
        symmetric = is_symmetric(measure.rule) if measure.rule else measure.cutoff == 0.5
        positive = positive_index(classes, aimed, is_symmetric=symmetric)
        pos_label = classes[positive]
        encoded = encoded == positive
    elif not measure.takes_tables:
        raise ValueError(
            f"Costs need two classes, as does a cutoff, but y has {len(classes)}. Give a rule such "
            "as LogLoss() instead."
        )
    splits = list(_splitter(cv, labels, groups, random_state).split(X, labels, groups))
    if len(splits) < 2:
        raise ValueError("An interval needs at least two splits. For one test set, use compare.")
    rows = Rows(
        encoded.astype(np.float64), weight, costs=measure.costs, actions=measure.many_actions
    )

    def fit_and_score(name: Hashable, train: Array, test: Array) -> _Score:
        model = clone(estimators[name])
        prefix, final = _final_step(model)
        extras: Params = {} if weight is None else {"sample_weight": weight[train]}
        if groups is not None and has_fit_parameter(final, "groups"):  # It validates by group.
            extras["groups"] = _safe_indexing(groups, train)
        if cutoff is not None:
            _aim_at_cutoff(final, cutoff, pos_label)
        elif rule is None and measure.costs is not None:
            extras |= _costs_to_pass(final, measure.costs.take(train).stated(), pos_label)
        prefixed = {prefix + each: value for each, value in extras.items()}
        model.fit(_safe_indexing(X, train), labels[train], **prefixed)
        forecast = forecast_of(model, _safe_indexing(X, test), labels[test], pos_label)
        scored = measure.take(test).estimator_rows(*forecast, rows.take(test).sample_weight)
        losses = measure.losses(scored, name)
        return _Score(losses.mean, measure.totals(losses), forecast[1])

    fits = [delayed(fit_and_score)(name, *split) for split in splits for name in estimators]
    finished = Parallel(n_jobs=n_jobs, return_as="generator")(fits)
    in_order = list(tqdm(finished, "Fitting", len(fits), disable=not progress))
    scores = {name: in_order[place :: len(estimators)] for place, name in enumerate(estimators)}
    baseline_costs = np.array([each.cost for each in scores[baseline]])

    # Splits share training rows, so their costs vary less than new data would make them.
    overlap = np.mean([len(labels[test]) / len(labels[train]) for train, test in splits])
    spread = stdtrit(len(splits) - 1, QUANTILE) * math.sqrt(1 + len(splits) * overlap)
    can_tell = has_evidence(weighted_only(rows))
    reference = float(baseline_costs.mean())
    results = {}
    for name, runs in scores.items():
        split_costs = read_only(np.array([each.cost for each in runs]))
        if name == baseline:
            result = ModelResult._of_baseline(reference)
        else:
            reach = float(spread * Rows(split_costs).standard_error(split_costs - baseline_costs))
            mean = float(split_costs.mean())
            result = ModelResult._against(reference, mean, reach, reach, can_tell)
        totals = np.sum([each.totals for each in runs], axis=0)
        result = result._with_choices(totals, measure.actions)
        if measure.depends_on_calibration:
            grouped = replace(rows, groups=as_groups(groups, len(rows), {}))
            pooled = _pooled(grouped, splits, runs)
            if lack_of_evidence(pooled) is None:
                saving = saving_by_calibration(measure, measure.losses(pooled, name))
                result = result._with_calibration(saving)
        results[name] = replace(result, split_costs=split_costs)
    by_split = [measure.without_model(rows.take(test)) for _, test in splits]
    without_model = {key: float(np.mean([each[key] for each in by_split])) for key in by_split[0]}
    return Report._of(results, baseline, measure, f"over {len(splits)} splits", without_model)
