"""A linear logit model fitted to a tailored loss."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import validate_data

from boostloss._validation import Floats, as_positive, check_lengths
from boostloss.boosting.objective import check_loss
from boostloss.estimators._base import CutoffClassifier
from boostloss.estimators._irls import Problem, solve
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_WARNINGS = {
    "unbounded": "The loss keeps falling as the coefficients grow: the classes are separable, in "
    "some direction or near the cutoff. The boundary is usable, but the probabilities are too "
    "extreme. Set l2 above 0, or use a wider loss.",
    "unfinished": "The fit did not converge. Raise max_iter, set l2 above 0, or use a wider loss.",
}


def _standardized(X: Floats, share: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns of mean 0 and mean size 1, then one of ones; with the means and scales."""
    design = np.empty((len(X), X.shape[1] + 1))
    features, design[:, -1] = design[:, :-1], 1
    np.subtract(X, X[0], out=features)  # makes a constant column exactly zero
    centre = share @ features
    features -= centre
    # The mean absolute value cannot overflow or underflow as the squares can.
    blocks = [slice(start, start + 8192) for start in range(0, len(X), 8192)]
    scale = np.sum([share[rows] @ np.abs(features[rows]) for rows in blocks], axis=0)
    scale[scale <= 1e-14 * np.abs(X[0])] = np.inf  # constant but for rounding
    features /= scale
    return design, X[0] + centre, scale


class TailoredLinearClassifier(CutoffClassifier):
    """A linear logit model that minimises a proper loss, by IRLS (Buja, Stuetzle and Shen, 2005).

    Parameters
    ----------
    loss : Loss, optional
        By default ``BetaLoss.from_cutoff(cutoff)``. ``BetaLoss(0, 0)`` is logistic regression.
    cutoff, fp, fn : float, optional
        The cutoff, or the costs of a false positive and a false negative. Without either, the
        loss's own cutoff, or 0.5.
    pos_label : optional
        The class that the cutoff applies to. Needed unless it is 1 or True.
    l2 : float
        Adds ``l2 / 2 * sum(coef_ ** 2)`` to the sum of ``loss.normalized()`` over the rows; it is
        1 / C of ``LogisticRegression``.
    max_iter, tol
        The most steps for each width of the loss, and the relative step size at which to stop.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log-odds of ``classes_[1]``.
    loss_, cutoff_, classes_, n_iter_
    loss_curve_ : list of float
        The mean penalised loss, at the start of the last stage and after each of its steps.
    """

    def __init__(
        self,
        loss: Loss | None = None,
        *,
        cutoff: float | None = None,
        fp: float | None = None,
        fn: float | None = None,
        pos_label: object = None,
        l2: float = 0.0,
        max_iter: int = 100,
        tol: float = 1e-6,
    ) -> None:
        self.loss = loss
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.pos_label = pos_label
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._fit_cutoff()
        loss = BetaLoss.from_cutoff(self.cutoff_) if self.loss is None else self.loss
        self.loss_ = check_loss(loss)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        tol, l2 = as_positive(self.tol, "tol"), self.l2 and as_positive(self.l2, "l2")
        X = validate_data(self, X, dtype=np.float64)
        labels, weight = self._fit_labels(y, sample_weight)
        check_lengths(X=X, y=labels)
        if weight is None:
            weight = np.ones(len(labels))
        elif not weight.min():
            X, labels, weight = X[weight > 0], labels[weight > 0], weight[weight > 0]

        share = weight / weight.sum()
        design, centre, scale = _standardized(X, share)
        penalty = np.append(l2 / weight.sum() / scale / scale, 0)
        fit = solve(Problem(design, labels, share, penalty), self.loss_, tol, self.max_iter)
        if fit.outcome != "converged":
            warnings.warn(_WARNINGS[fit.outcome], ConvergenceWarning, stacklevel=2)
        coefficients = fit.coefficients * (1 if self._positive else -1)
        self.coef_ = (coefficients[:-1] / scale)[None, :]
        self.intercept_ = coefficients[-1] - self.coef_ @ centre
        self.n_iter_, self.loss_curve_ = fit.n_iter, fit.losses
        return self

    def _margin(self, X: Any) -> Floats:
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray((X @ self.coef_[0] + self.intercept_) * (1 if self._positive else -1))
