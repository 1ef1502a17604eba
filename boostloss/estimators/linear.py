"""A linear logit model fitted to a tailored loss."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_scalar

from boostloss.data.checks import Features, Floats, Seed, as_positive, as_seed
from boostloss.data.columns import Frame
from boostloss.data.inputs import Inputs
from boostloss.estimators._irls import Solution
from boostloss.estimators._linear_trainer import LinearTrainer, weighted_sums
from boostloss.estimators.arguments import read_features, read_training_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.selection.fit import fit
from boostloss.selection.settings import Calibrate, CrossValidation, Losses, Settings

_PENALISED = (
    "The classes are separable in some direction, or nearly so, and the coefficients diverged. The "
    "model was fitted with a light penalty instead. Raise l2 to choose the penalty yourself."
)
_UNFINISHED = "The fit did not converge. Raise max_iter or l2, or use a wider loss."


class TailoredLinearClassifier(DecisionClassifier):
    """Logistic regression, tailored to the cutoff at which you act where that pays.

    The model is linear in the log-odds, and minimises a proper loss by iteratively reweighted
    least squares (Buja, Stuetzle and Shen, 2005).

    Parameters
    ----------
    loss : "auto", Loss or list of them, optional
        By default, or with "auto", a tailored loss challenges logistic regression, which stays
        unless that loss clearly costs less on validation rows. A challenger gets a light penalty,
        of l2=1 on standardised features. The losses in a list compete in the same way, and a single
        `Loss` is used as given.
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff or costs,
        it is the loss's own cutoff, or 0.5.
    fp, fn, tp, tn : float or str, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. A cost that differs by row is the name of a
        column of X, or an array that goes to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. The cutoff that flags this share is
        learned from out-of-fold predictions. It may be combined with costs.
    min_recall, max_fpr : float, optional
        In place of all those: the share of the positives to catch, or of the negatives that may be
        flagged. The cutoff that does so on average is learned. Sample weights count.
    min_precision : float, optional
        Instead, flag as many rows as possible with at least this precision on average.
    confidence : float, optional
        Meet one of those three targets in at least this share of fits, such as 0.95. A quarter
        of the rows or more then only set the cutoff.
    pos_label : optional
        The class that the cutoff applies to. Needed unless the classes are 0 and 1, -1 and 1, or
        False and True.
    calibrate : "auto" or bool, default "auto"
        Whether to correct `predict_proba` by an increasing map that is fitted on validation rows.
        "auto" does so for a tailored loss, and for a winning logistic regression that is clearly
        off. A decision moves only as far as validation shows it to be wrong.
    l2 : float, optional
        Adds ``l2 / 2 * sum(coef_ ** 2)`` to the sum of ``loss.normalized()`` over the rows; it is
        1 / C of ``LogisticRegression``. The default is 1, as there, but a column of two values
        counts as 0 and 1, and one that spreads over less than 1 as if it spread over 1. With 0
        there is no penalty, unless the coefficients would diverge; a warning then says so.
    max_iter : int, default=100
        The most steps for each width of the loss.
    tol : float, default=1e-6
        The relative change in the log-odds at which to stop.
    cv : int, splitter or iterable of splits, optional
        How to validate, as in `TailoredClassifier`. The choice is refitted on all rows.
    random_state : int or None, default=0
        Seeds the validation split. The same rows then give the same model.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log-odds of ``classes_[1]``, which give the decisions also after a calibration.
    loss_ : Loss
        The loss that was fitted. ``BetaLoss(0, 0)`` is logistic regression.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better.
    report_ : FitReport
        Whether tailoring was worth it. It prints in plain words.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_iter_ : int
        The steps that the fit to ``loss_`` took, over all its stages.
    loss_curve_ : list of float
        The mean penalised loss, at the start of the last stage and after each of its steps.
        Lower is better.

    Examples
    --------
    >>> from boostloss.datasets import make_fanning_contours
    >>> X, y, _ = make_fanning_contours(4000, random_state=0)
    >>> TailoredLinearClassifier(cutoff=0.3).fit(X, y).report_.tailored
    True
    """

    # Older pickles lack these.
    cv: CrossValidation = None
    random_state: Seed = 0

    def __init__(
        self,
        loss: Losses | None = None,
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
        pos_label: object = None,
        calibrate: Calibrate = "auto",
        l2: float | None = None,
        max_iter: int = 100,
        tol: float = 1e-6,
        cv: CrossValidation = None,
        random_state: Seed = 0,
    ) -> None:
        self.loss = loss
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
        self.pos_label = pos_label
        self.calibrate = calibrate
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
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
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers. Time and memory grow with the number of non-zero values.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sample_weight : array-like of shape (n_rows,), optional
            For a given loss and before any calibration, a weight of 2 gives the same coefficients
            as holding the row twice.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            The costs that the constructor was not given, each a number or one value per row.
        groups : array-like of shape (n_rows,), optional
            Rows with the same value stay on one side of each validation split.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.

        Warns
        -----
        ConvergenceWarning
            If the coefficients diverged, or ``max_iter`` steps were too few.
        """
        with self._all_or_nothing():
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows, context = read_training_rows(self, X, y, sample_weight, costs, groups)
            rows = replace(rows, X=self._numbers(rows.X))
            settings = Settings.of(
                "auto" if self.loss is None else self.loss,
                blend=0.0,
                calibrate=self.calibrate,
                cv=self.cv,
                seed=as_seed(self.random_state) or 0,
            )
            trainer = LinearTrainer(
                self.l2 and as_positive(self.l2, "l2"),
                as_positive(self.tol, "tol"),
                check_scalar(self.max_iter, "max_iter", Integral, min_val=1),
                settings.competes,
            )
            result = fit(trainer, rows, context.decision, settings)
            self._keep(result, context)
            self._keep_model(result.model)
            self._feature_means = rows.shares @ rows.X
            self._update_model()
        return self

    @property
    def _sign(self) -> int:
        """This turns the log-odds of the positive class into those of ``classes_[1]``, and back."""
        return 1 if self._context.positive else -1

    def _keep_model(self, solution: Solution) -> None:
        if solution.status != "converged":
            problem = _PENALISED if solution.status == "penalised" else _UNFINISHED
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        self.coef_ = self._sign * solution.coefficients[None, :-1]
        self.intercept_ = self._sign * solution.coefficients[-1:]
        self.loss_curve_ = solution.losses
        self.n_iter_ = solution.n_iter

    @property
    def feature_means_(self) -> Floats | None:
        """Each feature's weighted mean in the training rows. It is None in the oldest pickles."""
        return getattr(self, "_feature_means", None)

    def _update_model(self) -> None:
        line, self._context = self._context.split_calibration()
        if line is not None:
            slope, shift = line
            self.coef_ = slope * self.coef_
            self.intercept_ = slope * self.intercept_ + self._sign * shift

    def _features_of(self, frame: Frame, inputs: Inputs) -> Features:
        """Keep a sparse frame sparse, and leave categories of numbers to be read as numbers."""
        X = frame.to_native()
        if hasattr(getattr(X, "sparse", None), "to_coo"):
            return X.sparse.to_coo()
        return X if inputs.categories and hasattr(X, "iloc") else inputs.read(X, frame)

    def _numbers(self, features: Features) -> Features:
        for name, dtype in getattr(features, "dtypes", {}).items():
            if dtype.name == "category" and dtype.categories.dtype.kind not in "biuf":
                raise ValueError(
                    f"Column {name!r} holds categories, and a linear model needs numbers. Put a "
                    "OneHotEncoder before it, or use a ScorecardClassifier."
                )
        numbers = check_array(features, "csr", input_name="X", estimator=self)
        return numbers.astype(np.float64, copy=False)

    def _margin(self, X: Features) -> Floats:
        features = self._numbers(read_features(self, self._context.inputs, X))
        return np.asarray(self._sign * (weighted_sums(features, self.coef_[0]) + self.intercept_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
