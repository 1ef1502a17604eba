"""Boosted trees that take a cutoff, and use a tailored loss only where it lowers the cost."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from boostloss.additive.summary import with_missing_columns, with_typical_points
from boostloss.boosting.arguments import as_loss
from boostloss.data.checks import (
    Estimator,
    Features,
    Floats,
    Params,
    Seed,
    as_seed,
    listed,
)
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import margins_of
from boostloss.decisions.costs import COST_NAMES, Flags
from boostloss.estimators._boosters import (
    booster_features,
    up_to_date,
    with_calibration_in_trees,
    with_record,
    without_private_categories,
)
from boostloss.estimators._host_arguments import (
    HOST_ARGUMENTS,
    checked_arguments,
    listed_eval_sets,
    read_eval_sets,
)
from boostloss.estimators.arguments import read_training_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.estimators.frozen.any_classifier import FrozenClassifier, unwrapped
from boostloss.estimators.frozen.recent_rows import learn_decision
from boostloss.estimators.frozen.scoring import ScoredRows, score_rows
from boostloss.hosts import default_estimator, find_host, host_of, host_of_classifier
from boostloss.hosts.protocols import EvalSet, Overrides
from boostloss.hosts.record import ModelContext
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.selection.fit import fit
from boostloss.selection.report import FitReport
from boostloss.selection.settings import Calibrate, CrossValidation, Losses, Settings, as_calibrate

# Where too few rows keep the default estimator from stopping early, it gets LightGBM's own default.
_UNVALIDATED_ROUNDS = 100


@dataclass(frozen=True)
class Fitted:
    """What training, freezing or loading gives a `TailoredClassifier`."""

    model: Estimator  # A finished booster, or a `FrozenClassifier`.
    context: ModelContext
    report: FitReport
    settings: Estimator = None  # This unfitted estimator holds the parameters for predicting.
    loss: Loss | None = None
    blend: float = 0.0
    learning_rate: float | None = None
    candidates: dict[str, Sequence[object]] = field(default_factory=dict)
    results: Params = field(default_factory=dict)  # Such as ``evals_result_``, by their names.


class TailoredClassifier(DecisionClassifier):
    """Boosted trees that are trained for your decision, and predict by it.

    Parameters
    ----------
    estimator : LGBMClassifier, XGBClassifier or CatBoostClassifier, optional
        Supplies the library and its settings, and is not changed. By default LightGBM with up to
        1,000 trees at a learning rate of 0.05, stopped early. Or any fitted classifier or
        booster in scikit-learn's ``FrozenEstimator``: then only the calibration and the decision
        are learned, from rows that it was not trained on.
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff, costs or
        a budget, it is the loss's own cutoff, or 0.5. A frozen model that boostloss trained then
        keeps its own decision.
    fp, fn, tp, tn : float or str, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. A cost that differs by row is the name of a
        column of X, or an array that goes to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. The cutoff that flags this share is
        learned from validation rows. It may be combined with costs.
    min_recall, max_fpr : float, optional
        In place of all those: the share of the positives to catch, or of the negatives that may be
        flagged. The cutoff that does so on average is learned. Sample weights count.
    min_precision : float, optional
        Instead, flag as many rows as possible with at least this precision on average.
    confidence : float, optional
        Meet one of those three targets in at least this share of fits, such as 0.95. A quarter
        of the rows or more then only set the cutoff, unless the estimator is frozen.
    loss : "auto", Loss or list of them, default "auto"
        With "auto", a tailored loss and fewer rounds compete with the estimator as you gave it. It
        stays unless one of them clearly costs less on validation rows. The losses in a list
        compete on the same terms. A single `Loss` is used as given.
    blend : float, optional
        The share of log-loss mixed in. By default 0.02 for "auto" and 0 for a given loss.
    pos_label : optional
        The class that you act on. Needed unless the classes are 0 and 1, -1 and 1, or False and
        True.
    calibrate : "auto" or bool, default "auto"
        Whether to correct `predict_proba` by an increasing map that is fitted on validation rows.
        "auto" does so for a tailored loss, and for a frozen model or a winning log-loss one that
        is clearly off. A decision moves only as far as validation shows it to be wrong.
    learning_rates : float or sequence of float, optional
        Tried for every loss, in place of the estimator's learning rate.
    early_stopping_rounds : int, optional
        Stop after this many rounds without gain on the validation rows. By default the estimator's.
        Unless you name a metric, log-loss stops on log-loss and a tailored loss on the cost.
    cv : int, splitter or iterable of splits, optional
        How to validate, if `fit` gets no ``X_val``. By default stratified thirds, as many as
        give 10,000 rows; hopeless losses are then dropped early, and on large data the losses
        compete on a sample. With a ``cv``, every loss is tried on every split in full. The choice
        is refitted on all rows. For rows in time order, pass ``TimeSeriesSplit``.
    progress : bool, default False
        Show a progress bar.
    random_state : int, optional
        Seeds the split, and the estimator unless it has its own seed. Without it, the same rows
        always get the same split.

    Attributes
    ----------
    booster_ : lightgbm.Booster, xgboost.Booster or catboost.CatBoostClassifier
        An ordinary binary model of the probability of ``pos_label``, with a `training_record`.
        Its probability exceeds ``cutoff_`` on the rows that `predict` flags. It is not set for a
        frozen model of another library.
    loss_, blend_, learning_rate_, n_iter_
        What it was trained with. ``n_iter_`` counts its rounds.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better. Empty if
        nothing was validated. A candidate with fewer ``folds`` was dropped early: its costs are
        log-loss's, plus its difference from log-loss on those folds.
    report_ : FitReport
        What was changed in your model, and on what evidence. It prints in plain words.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    evals_result_, best_iteration_, best_score_
        After a fit with an ``eval_set``: the final training's log, as the estimator would have it.
        With XGBoost, the last two are spelt as there, without the underscore.

    Examples
    --------
    >>> from lightgbm import LGBMClassifier
    >>> from boostloss.datasets import make_changing_roles
    >>> X, y, _ = make_changing_roles(10_000, random_state=0)
    >>> stumps = LGBMClassifier(max_depth=1, learning_rate=0.3)
    >>> model = TailoredClassifier(stumps, fp=3, fn=7, random_state=0).fit(X, y)
    >>> model.cutoff_, model.loss_.cutoff
    (0.3, 0.3)
    """

    booster_: Estimator
    learning_rate_: float | None
    _frozen: FrozenClassifier | None = None  # It is set in place of ``booster_``.
    # `load_classifier` sets this placeholder, which cannot be fitted.
    _loaded_estimator: Estimator = None

    _result_names: tuple[str, ...] = ()  # These attributes came from the host's last training.

    # With None, ``set_fit_request`` takes these names, although the signature does not list them.
    __metadata_request__fit: ClassVar[dict[str, bool | None]] = {
        **dict.fromkeys(HOST_ARGUMENTS),
        **{f"{name}_val": True for name in COST_NAMES},
    }

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        cutoff: float | None = None,
        fp: float | str | None = None,
        fn: float | str | None = None,
        tp: float | str | None = None,
        tn: float | str | None = None,
        budget: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        confidence: float | None = None,
        loss: Losses = "auto",
        blend: float | None = None,
        pos_label: object = None,
        calibrate: Calibrate = "auto",
        learning_rates: float | Sequence[float] | None = None,
        early_stopping_rounds: int | None = None,
        cv: CrossValidation = None,
        progress: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.tp = tp
        self.tn = tn
        self.budget = budget
        self.min_recall = min_recall
        self.max_fpr = max_fpr
        self.min_precision = min_precision
        self.confidence = confidence
        self.loss = loss
        self.blend = blend
        self.pos_label = pos_label
        self.calibrate = calibrate
        self.learning_rates = learning_rates
        self.early_stopping_rounds = early_stopping_rounds
        self.cv = cv
        self.progress = progress
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: Features = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        fp_val: ArrayLike | None = None,
        fn_val: ArrayLike | None = None,
        tp_val: ArrayLike | None = None,
        tn_val: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Try the losses on validation rows, choose one, and train the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            Numbers, which may be NaN, and columns with a categorical dtype.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            The costs that the constructor was not given, each a number or one value per row.
        groups : array-like of shape (n_rows,), optional
            Rows with the same value stay on one side of each validation split.
        X_val, y_val, sample_weight_val, fp_val, fn_val, tp_val, tn_val : optional
            Your own validation rows, which are never trained on. They need the costs that are
            arrays.
        **fit_params
            The arguments of the estimator's own ``fit``, such as ``eval_set``, ``eval_metric``,
            ``callbacks`` and ``cat_features``, with their meaning there. The last eval set is
            ``X_val`` and ``y_val``. What cannot be honoured, such as ``init_score``, is refused.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.
        """
        costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        costs_val = {"fp": fp_val, "fn": fn_val, "tp": tp_val, "tn": tn_val}
        validation = X_val, y_val, sample_weight_val
        with self._all_or_nothing():
            if isinstance(self.estimator, FrozenEstimator):
                self._check_nothing_is_for_training(fit_params, *validation, *costs_val.values())
                model = unwrapped(self.estimator)
                fitted = self._freeze(score_rows(self, model, X, y, sample_weight, costs, groups))
            else:
                estimator, arguments = self._estimator_with(fit_params)
                declared = host_of(estimator).declared_categories(estimator)
                rows, context = read_training_rows(
                    self, X, y, sample_weight, costs, groups, declared
                )
                sets = listed_eval_sets(arguments, validation)
                training = (X, y) if X_val is None else (None, None)  # X_val always validates.
                eval_sets = read_eval_sets(self, estimator, context, training, sets, costs_val)
                fitted = self._train(estimator, arguments, rows, eval_sets, context)
            self._set_fitted(fitted)
        return self

    def _set_fitted(self, fitted: Fitted) -> None:
        for name in ("booster_", *self._result_names):  # An earlier fit may have left these.
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted.results)
        self._result_names = tuple(fitted.results)
        if isinstance(fitted.model, FrozenClassifier):
            self._frozen = fitted.model
            self.n_iter_ = 0
        else:
            self._frozen = None
            self.booster_ = fitted.model
            self.n_iter_ = host_of(fitted.model).shape(fitted.model)[0]
        self._context = fitted.context
        self._settings = fitted.settings
        self.loss_ = fitted.loss
        self.blend_ = fitted.blend
        self.learning_rate_ = fitted.learning_rate
        self.candidates_ = fitted.candidates
        self.report_ = fitted.report

    def _estimator_with(self, fit_params: Params) -> tuple[Estimator, Params]:
        """Return the estimator to train, and the checked arguments of its own ``fit``."""
        estimator = default_estimator() if self.estimator is None else self.estimator
        if estimator is self._loaded_estimator:
            raise ValueError(
                "This classifier was loaded from a file, which does not hold the settings of "
                "its training. Give it an estimator, or wrap it in FrozenEstimator."
            )
        host = host_of_classifier(estimator)
        arguments = checked_arguments(estimator, fit_params)
        if "cat_features" in arguments:  # Predicting needs them too, so they become a setting.
            declared = list(arguments["cat_features"])
            if set(host.declared_categories(estimator)) not in (set(), set(declared)):
                raise ValueError("The estimator and fit have different cat_features. Give one.")
            estimator = host.unfitted_copy(estimator).set_params(cat_features=declared)
        return estimator, arguments

    def _train(
        self,
        estimator: Estimator,
        arguments: Params,
        rows: Rows,
        eval_sets: list[EvalSet],
        context: ModelContext,
    ) -> Fitted:
        host = host_of(estimator)
        seed = as_seed(self.random_state)
        inputs = replace(context.inputs, settings=host.prediction_settings(estimator))
        context = replace(context, inputs=with_missing_columns(inputs, estimator, rows))
        if self.early_stopping_rounds is not None:
            check_scalar(self.early_stopping_rounds, "early_stopping_rounds", Integral, min_val=1)
        requested = context.with_named_costs_by_row()
        overrides = Overrides(
            seed,
            self.early_stopping_rounds and int(self.early_stopping_rounds),
            tunes_learning_rate=self.learning_rates is not None,
            tailors=any(as_loss(each) != BetaLoss.log_loss() for each in listed(self.loss)),
            record=lambda candidate: requested.to_record(candidate.loss, candidate.blend),
            arguments=arguments,
            eval_sets=eval_sets if arguments else (),  # X_val alone asks for no log.
        )
        trainer = host.trainer(estimator, rows, inputs.columns if inputs.named else None, overrides)
        settings = Settings.of(
            self.loss,
            blend=self.blend,
            learning_rates=self.learning_rates,
            calibrate=self.calibrate,
            cv=self.cv,
            validation=next((each.rows for each in eval_sets if each.role == "validation"), None),
            seed=seed or 0,
            progress=self.progress,
            unvalidated_rounds=_UNVALIDATED_ROUNDS if self.estimator is None else None,
        )
        result = fit(trainer, rows, context.decision, settings)

        context = replace(context, decision=result.decision, calibration=result.calibration)
        context = context.with_named_costs_by_row()
        booster, context = with_calibration_in_trees(result.model, context)
        inputs = with_typical_points(context.inputs, booster, estimator, rows)
        context = replace(context, inputs=without_private_categories(inputs, booster, rows))
        winner = result.candidate
        return Fitted(
            with_record(booster, context.to_record(winner.loss, winner.blend)),
            context,
            result.report,
            host.unfitted_copy(estimator),
            winner.loss,
            winner.blend,
            winner.learning_rate,
            result.table,
            trainer.results,
        )

    def _check_nothing_is_for_training(self, fit_params: Params, *validation: object) -> None:
        given = {
            "loss": self.loss != "auto",
            "blend": self.blend is not None,
            "learning_rates": self.learning_rates is not None,
            "early_stopping_rounds": self.early_stopping_rounds is not None,
            "progress": self.progress,
            "X_val and y_val": any(each is not None for each in validation),
        } | {name: value is not None for name, value in fit_params.items()}
        if names := ", ".join(name for name in given if given[name]):
            raise ValueError(
                f"A frozen model is not trained, so {names} would have no effect. Leave that out, "
                "and pass all the recent rows as X and y."
            )

    def _freeze(self, scored: ScoredRows) -> Fitted:
        calibrate = as_calibrate(self.calibrate)
        seed = as_seed(self.random_state) or 0
        context, report = learn_decision(scored, calibrate, self.cv, seed)
        context = context.with_named_costs_by_row()
        if isinstance(model := scored.model, FrozenClassifier):
            return Fitted(model, context, report)
        booster, context = with_calibration_in_trees(model.booster, context)
        context = replace(context, inputs=without_private_categories(context.inputs, booster))
        booster = with_record(booster, context.to_record(model.loss, model.blend))
        return Fitted(booster, context, report, model.settings, model.loss, model.blend)

    def _update_model(self) -> None:
        if self._frozen is None:
            booster, self._context = with_calibration_in_trees(self.booster_, self._context)
            self.booster_ = with_record(booster, self._context.to_record(self.loss_, self.blend_))

    def _margin(self, X: Features) -> Floats:
        if self._frozen is not None:
            return margins_of(self._frozen.probability(X))
        features = booster_features(self, self.booster_, self._settings, self._context.inputs, X)
        return host_of(self.booster_).margin(self.booster_, self._settings, features)

    def _must_flag(self, X: Features) -> Flags | bool:
        return self._frozen is not None and self._frozen.must_flag(X)

    def _probability(self, X: Features) -> Floats:
        if self._frozen is not None and self._context.calibration is None:
            return self._frozen.probability(X)  # A trip through the log-odds would round them.
        return super()._probability(X)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's importance, as the estimator's own would be measured."""
        if self._frozen is not None:
            return np.asarray(self._frozen.model.feature_importances_)
        check_is_fitted(self, "booster_")
        return host_of(self.booster_).importances(self.booster_, self._settings)

    def __sklearn_clone__(self) -> Self:
        if (host := find_host(self.estimator)) is None:
            return super().__sklearn_clone__()
        self._check_callers()
        bare = copy.copy(self)
        bare.estimator = None  # Only its host can copy it.
        cloned = bare.__sklearn_clone__()
        cloned.estimator = host.unfitted_copy(self.estimator)
        if self.estimator is self._loaded_estimator:
            cloned._loaded_estimator = cloned.estimator
        return cloned

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for estimator in (self.estimator, state.get("_settings")):
            if (host := find_host(estimator)) is not None:
                host.upgrade(estimator)
        # The first release recorded the loss's cutoff in the booster, not the classifier's.
        if "booster_" in state and ("cutoff_" in state or self._context.calibration):
            self.booster_, self._context = up_to_date(
                self.booster_, self._context, self.loss_, self.blend_
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
