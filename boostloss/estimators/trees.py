"""Boosted trees that take a cutoff, and use a tailored loss only where it lowers the cost."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._training import record_to_json
from boostloss._validation import Floats, as_positive, as_sample_weight, check_lengths, warn
from boostloss.boosting.objective import as_blend, as_loss
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.costs import COST_NAMES
from boostloss.decisions.rule import Decision
from boostloss.estimators._base import CutoffClassifier
from boostloss.estimators._budget import as_share
from boostloss.estimators._features import coded_if_few, sparsity_problem
from boostloss.estimators._fit import Fitted, fit_trees
from boostloss.estimators._selection import Request
from boostloss.estimators._trials import Workshop
from boostloss.estimators._validation_plan import FEWEST_OF_A_CLASS, Plan, folds_of
from boostloss.estimators.report import unmeasured
from boostloss.hosts import default_estimator, find_host, host_of, host_of_classifier
from boostloss.hosts._shared import as_seed
from boostloss.hosts.protocols import Candidate, Overrides, Trainer
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_UNVALIDATED_ROUNDS = 100


class TailoredClassifier(CutoffClassifier):
    """Boosted trees that are trained for your decision, and predict by it.

    Parameters
    ----------
    estimator : LGBMClassifier, XGBClassifier or CatBoostClassifier, optional
        Supplies the library and its settings, and is not changed. By default LightGBM with up to
        1,000 trees at a learning rate of 0.05, stopped early.
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff, costs or
        a budget, it is the loss's own cutoff, or 0.5.
    fp, fn, tp, tn : float, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. Costs that differ by row go to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. The cutoff that flags this share is
        learned from validation rows. It may be combined with costs.
    loss : "auto", Loss or list of them, default "auto"
        "auto" tries log-loss and several tailored losses, and keeps log-loss unless one of them
        clearly costs less on validation rows. The losses in a list compete on the same terms.
        A single `Loss` is used as given.
    blend : float, optional
        The share of log-loss mixed in. By default 0.02 for "auto" and 0 for a given loss.
    pos_label : optional
        The class that you act on. Needed unless the classes are 0 and 1, -1 and 1, or False and
        True.
    calibrate : bool, default False
        Make `predict_proba` right at every level, by an increasing map that is fitted on
        validation rows and stored in the model. With one fixed cutoff, it changes no decision.
    learning_rates : float or sequence of float, optional
        Tried for every loss, in place of the estimator's learning rate. Tailored losses that
        compete with log-loss get up to five times these, to make up for their shorter steps.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a lower validation cost. By default the estimator's,
        or at most 50 if losses compete.
    cv : int, splitter or iterable of splits, optional
        How to validate, if `fit` gets no ``X_val``. By default stratified quarters, as many as
        give 10,000 rows; hopeless losses are then dropped early, and on large data the losses
        compete on a sample. With a ``cv``, every loss is tried on every split in full. The choice
        is refitted on all rows. For rows in time order, pass ``TimeSeriesSplit``.
    progress : bool, default False
        Show a progress bar.
    random_state : int, optional
        Seeds the split, and the estimator unless it has its own seed.

    Attributes
    ----------
    booster_ : lightgbm.Booster, xgboost.Booster or catboost.CatBoostClassifier
        An ordinary binary model of the probability of ``pos_label``, with a `training_record`.
    loss_, blend_, learning_rate_, n_iter_
        What it was trained with. ``n_iter_`` counts its rounds.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better. Empty if
        nothing was validated. A candidate with fewer ``folds`` was dropped early: its costs are
        log-loss's, plus its difference from log-loss on those folds.
    report_ : FitReport
        Whether tailoring was worth it on the validation rows. It prints as one sentence.
    classes_ : ndarray of shape (2,)
        The sorted class labels.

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

    loss_: Any
    # Older pickles lack these.
    budget: float | None = None
    _fitted_on_sparse: bool | None = None

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        f"{name}_val": True for name in COST_NAMES
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        cutoff: float | None = None,
        fp: float | None = None,
        fn: float | None = None,
        tp: float | None = None,
        tn: float | None = None,
        budget: float | None = None,
        loss: Loss | str | Sequence[Loss | str] = "auto",
        blend: float | None = None,
        pos_label: object = None,
        calibrate: bool = False,
        learning_rates: float | Sequence[float] | None = None,
        early_stopping_rounds: int | None = None,
        cv: Any = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.tp = tp
        self.tn = tn
        self.budget = budget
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
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        fp_val: ArrayLike | None = None,
        fn_val: ArrayLike | None = None,
        tp_val: ArrayLike | None = None,
        tn_val: ArrayLike | None = None,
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
            Your own validation rows, which are never trained on. They need those costs that differ
            by row.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.
        """
        with self._all_or_nothing():
            estimator = default_estimator() if self.estimator is None else self.estimator
            host, seed = host_of_classifier(estimator), as_seed(self.random_state)
            self._settings = host.unfitted_copy(estimator)
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows = self._fit_rows(X, y, sample_weight, costs, host.declared_categories(estimator))
            self._fitted_on_sparse = scipy.sparse.issparse(rows.X)
            self._fit_budget()
            names = getattr(self, "feature_names_in_", None)
            trainer = host.trainer(
                estimator, rows, None if names is None else list(names), self._overrides(seed)
            )
            costs = {"fp": fp_val, "fn": fn_val, "tp": tp_val, "tn": tn_val}
            validation = self._validation_rows(X_val, y_val, sample_weight_val, costs)
            request = self._request(trainer, self.cv is None and validation is None)
            plan = self._plan(rows, validation, groups, trainer, request, seed)
            self._check_can_calibrate(plan)
            with tqdm(desc="Fitting", disable=not self.progress) as progress:
                workshop = Workshop(
                    trainer, plan, self._margin_of, self._record, progress, self._decision
                )
                self._keep(fit_trees(workshop, request, calibrate=self.calibrate))
        return self

    def _keep(self, fitted: Fitted) -> None:
        self._decision = fitted.decision
        self._calibration = fitted.calibration
        self.booster_ = fitted.booster
        self.n_iter_ = fitted.rounds
        self.loss_ = fitted.candidate.loss
        self.blend_ = fitted.candidate.blend
        self.learning_rate_ = fitted.candidate.learning_rate * fitted.candidate.boldness
        self.candidates_ = fitted.table
        self.report_ = fitted.report

    def _fit_budget(self) -> None:
        if self.budget is not None:
            if self.cutoff is not None:
                raise ValueError("Give either cutoff or budget, as a budget's cutoff is learned.")
            self._decision = replace(self._decision, budget=as_share(self.budget))

    def _overrides(self, seed: int | None) -> Overrides:
        patience = self.early_stopping_rounds
        if patience is not None:
            patience = int(check_scalar(patience, "early_stopping_rounds", Integral, min_val=1))
        return Overrides(seed, patience, tunes_learning_rate=self.learning_rates is not None)

    def _validation_rows(
        self, X: Any, y: ArrayLike | None, weight: ArrayLike | None, costs: Mapping[str, Any]
    ) -> Rows | None:
        if all(each is None for each in (X, y, weight, *costs.values())):
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        features, labels = self._new_features(X), self._encode(y)
        check_lengths(X_val=range(features.shape[0]), y_val=labels)
        checked = self._decision.costs_of(len(labels), costs, {"X_val": X, "y_val": y}, "_val")
        if not self._decision.per_row and not self._decision.has(checked):
            raise ValueError(
                "The costs that end in _val differ from those of the training rows, which are the "
                "same for every row. Leave them out."
            )
        return Rows(labels, as_sample_weight(weight, labels), features, costs=checked)

    def _plan(
        self,
        rows: Rows,
        validation: Rows | None,
        groups: ArrayLike | None,
        trainer: Trainer[Any, Any],
        request: Request,
        seed: int | None,
    ) -> Plan:
        if validation is not None:
            if self.cv is not None or groups is not None:
                raise ValueError(
                    "Validate either on X_val and y_val, or by cv and groups; not both."
                )
            return Plan(rows, own_validation=validation)
        if groups is not None:
            codes = np.unique(column_or_1d(np.asarray(groups)), return_inverse=True)[1]
            check_lengths(y=rows.y, groups=codes)
            rows = replace(rows, groups=codes)
        chooses = request.competes or trainer.patience or len(request.rates) > 1
        learns = self.budget or self.calibrate or trainer.needs_validation
        if not (chooses or learns or self.cv is not None):
            return Plan(rows)
        plan = Plan(rows, folds_of(rows, self.cv, rows.groups, seed))
        if chooses and not plan and not learns:
            rounds, loss = (
                request.unvalidated_rounds,
                "log-loss" if request.competes else "the loss",
            )
            warn(
                f"With fewer than {FEWEST_OF_A_CLASS} rows of a class nothing is validated: "
                f"training {rounds} rounds of {loss} at the first "
                "learning rate. To validate anyway, pass cv=3."
            )
        # A calibration or a threshold is only right for a model that has seen about as many rows.
        thins = plan and request.takes_short_cuts and not (self.budget or self.calibrate)
        return plan.thinned(seed) if thins else plan

    def _request(self, trainer: Trainer[Any, Any], splits_by_default: bool) -> Request:
        given = self.loss if isinstance(self.loss, list | tuple) else [self.loss]
        losses: list[Any] = [as_loss(each) for each in given]
        if not losses or not all(isinstance(each, Loss) or each == "auto" for each in losses):
            raise ValueError(
                "loss must be 'auto', a loss such as BetaLoss(6, 14), or a list of those; got "
                f"{self.loss!r}. Log-loss is BetaLoss(0, 0)."
            )
        rates = trainer.learning_rate if self.learning_rates is None else self.learning_rates
        if not np.size(rates):
            raise ValueError("learning_rates is empty. Give at least one, or leave it out.")
        competes = not isinstance(as_loss(self.loss), Loss)
        return Request(
            losses,
            competes,
            blend=None if self.blend is None else as_blend(self.blend),
            rates=[
                as_positive(rate, "Each of learning_rates") for rate in np.ravel(rates).tolist()
            ],
            unvalidated_rounds=_UNVALIDATED_ROUNDS if self.estimator is None else trainer.rounds,
            takes_short_cuts=competes and splits_by_default,
        )

    def _record(
        self, candidate: Candidate, decision: Decision, calibration: Calibration | None
    ) -> str:
        classes = self.classes_.tolist()
        return record_to_json(
            candidate.loss,
            candidate.blend,
            **asdict(decision),
            classes=classes,
            pos_label=classes[self._positive],
            calibration=None if calibration is None else asdict(calibration),
            inputs={
                "columns": self._column_names,
                "named": hasattr(self, "feature_names_in_"),
                "categories": [[place, *each] for place, each in (self._categories or {}).items()],
                "sparse": self._fitted_on_sparse,
                "settings": host_of(self._settings).prediction_settings(self._settings),
            },
        )

    def _store_cutoff(self) -> None:
        host = host_of(self.booster_)
        record = json.loads(host.read_record(self.booster_) or "") | {"cutoff": self.cutoff_}
        self.booster_ = host.with_record(self.booster_, json.dumps(record))

    def _new_features(self, X: Any) -> Any:
        host = host_of(self._settings)
        features = self._features(X, bool(host.declared_categories(self._settings)))
        problem = sparsity_problem(features, self._fitted_on_sparse)
        if problem and host.sparse_zeros_are_missing:
            warn(problem)
        return features

    def _margin_of(self, booster: Any, features: Any) -> Floats:
        return host_of(booster).margin(booster, self._settings, features)

    def _margin(self, X: Any) -> Floats:
        features = self._new_features(X)
        host = host_of(self.booster_)
        if host.predicts_from_codes:
            features = coded_if_few(features, self._categories or {}, host.precision)
        return self._margin_of(self.booster_, features)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's importance, as the estimator's own would be measured."""
        check_is_fitted(self, "booster_")
        return host_of(self.booster_).importances(self.booster_, self._settings)

    def __sklearn_clone__(self) -> Self:
        bare, host = copy.copy(self), find_host(self.estimator)
        if host is not None:
            bare.estimator = None
        cloned: Self = super(TailoredClassifier, bare).__sklearn_clone__()
        if host is not None:
            cloned.estimator = host.unfitted_copy(self.estimator)
        return cloned

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for estimator in (self.estimator, state.get("_settings")):
            if (host := find_host(estimator)) is not None:
                host.upgrade(estimator)
        if "cutoff_" in state and "booster_" in state:
            self.report_ = unmeasured(
                self.loss_ != BetaLoss.log_loss(), "an older boostloss fitted it"
            )
            # The first release recorded the loss's cutoff in the booster, not the classifier's.
            candidate = Candidate(self.loss_, self.blend_, self.learning_rate_)
            record = self._record(candidate, self._decision, None)
            self.booster_ = host_of(self.booster_).with_record(self.booster_, record)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
