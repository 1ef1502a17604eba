"""Scoring rules on their conventional scales: callables (y, probability) -> one value per row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlog1py, xlogy

from boostloss.data.checks import Floats, as_cutoff, as_forecast, as_numbers, preview
from boostloss.losses.base import Loss

Rule: TypeAlias = Callable[[Floats, Floats], ArrayLike]

_LEAST_LOG_MASS = -500  # A float underflows at e^-745, and a good forecast's loss is smaller still.


def apply_rule(rule: Rule, y: Floats, probability: Floats) -> Floats:
    """Call a rule, which may be the user's own, and check that it gave a number for each row."""
    if isinstance(rule, type) or not callable(rule):
        raise TypeError(
            f"rule must be a callable (y, probability), such as CostLoss(0.3) or LogLoss(); "
            f"got {rule!r}."
        )
    with np.errstate(divide="ignore"):  # A rule may take log(0), and infinity is then right.
        values = as_numbers(rule(y.copy(), probability.copy()), "The rule's result")
    if values.shape != y.shape:
        raise ValueError(
            f"A rule must return one value per row, not their mean: got shape {values.shape} for "
            f"{len(y)} rows."
        )
    if np.isnan(values).any():
        row = np.argmax(np.isnan(values))
        raise ValueError(
            f"The rule returned NaN for y={y[row]:g}, probability={probability[row]}. Make it "
            "return a number or infinity for every probability from 0 to 1."
        )
    return values.astype(np.float64, copy=False)


def rule_name(rule: Rule) -> str:
    return getattr(rule, "__name__", None) or repr(rule)


def representable(rule: Rule) -> tuple[Rule, str]:
    """Return the rule, rescaled if it is so narrow that it underflows, and a name that says so."""
    if isinstance(rule, Loss) and rule.log_mass < _LEAST_LOG_MASS:
        return rule.normalized(), f"{rule!r}.normalized()"
    return rule, rule_name(rule)


def check_representable(rule: Rule) -> None:
    rescaled, _ = representable(rule)
    if rescaled is not rule:
        raise ValueError(f"The values of {rule!r} are too small for floats. Use its .normalized().")


def _columns(labels: Floats, table: Floats) -> NDArray[np.intp]:
    """Check a multiclass forecast, and return its labels as column numbers."""
    if not np.allclose(table.sum(axis=1), 1, rtol=0, atol=1e-3):  # It allows for rounded tables.
        raise ValueError("Each row of probability must sum to 1, with one column per class.")
    unknown = labels[~np.isin(labels, np.arange(table.shape[1]))]
    if unknown.size:
        raise ValueError(
            f"labels y must be column numbers of probability, 0 to {table.shape[1] - 1}; "
            f"found {preview(unknown)}."
        )
    return labels.astype(np.intp)


@dataclass(frozen=True)
class CostLoss:
    """The cost of acting when probability > cutoff.

    A false positive costs ``cutoff`` and a false negative ``1 - cutoff``. Lower is better.
    Calling it with labels and probabilities gives one cost per row.

    Parameters
    ----------
    cutoff : float
        The probability above which you act, strictly between 0 and 1.

    Examples
    --------
    >>> CostLoss(0.25)([0, 1, 1], [0.9, 0.25, 0.9]).tolist()
    [0.25, 0.75, 0.0]
    """

    cutoff: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "cutoff", as_cutoff(self.cutoff))

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The score of each row; lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        probability : float or array-like of shape (n_rows,)
            The forecast probability of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            One score for each row. `mean_score` gives their mean.
        """
        labels, q = as_forecast(y, probability)
        return np.where(q > self.cutoff, (1 - labels) * self.cutoff, labels * (1 - self.cutoff))[()]


@dataclass(frozen=True)
class RangeLoss:
    """`CostLoss`, averaged evenly over the cutoffs from ``low`` to ``high``."""

    low: float
    high: float

    @classmethod
    def of(cls, cutoff_range: Any) -> Self:
        try:
            low, high = map(as_cutoff, cutoff_range)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "cutoff_range must be two cutoffs strictly between 0 and 1, such as (0.05, 0.17); "
                f"got {cutoff_range!r}. If a miss costs r false alarms, the cutoff is 1 / (1 + r)."
            ) from error
        if not low < high:
            raise ValueError(f"cutoff_range must run from low to high; got {cutoff_range!r}.")
        return cls(low, high)

    def __call__(self, y: Floats, probability: Floats) -> Floats:
        edge = np.clip(probability, self.low, self.high)
        false_alarms = (edge - self.low) * (edge + self.low) / 2
        misses = (self.high - edge) * (1 - (edge + self.high) / 2)
        return (y * misses + (1 - y) * false_alarms) / (self.high - self.low)

    def __repr__(self) -> str:
        return f"cost over the cutoffs {self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class LogLoss:
    """Minus the logarithm of the probability given to the outcome, also called cross-entropy.

    Lower is better. Nothing is clipped, so a certain, wrong forecast scores infinity.

    Examples
    --------
    >>> LogLoss()([1, 0], [0.8, 0.8]).round(3).tolist()
    [0.223, 1.609]
    """

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The score of each row; lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them. With a table, column numbers.
        probability : float or array-like of shape (n_rows,) or (n_rows, n_classes)
            The forecast probability of the positive class, or a table with one for each class.

        Returns
        -------
        ndarray of shape (n_rows,)
            One score for each row. `mean_score` gives their mean.
        """
        labels, q = as_forecast(y, probability, tables=True)
        if q.ndim == 2:
            return np.asarray(0.0 - xlogy(1, q[np.arange(len(q)), _columns(labels, q)]))
        return np.asarray(0.0 - xlogy(labels, q) - xlog1py(1 - labels, -q))[()]


@dataclass(frozen=True)
class BrierScore:
    """(y - probability)^2. For K > 2 classes, the sum over the classes, as in scikit-learn.

    Lower is better.

    Examples
    --------
    >>> BrierScore()([1, 0], [0.8, 0.8]).round(3).tolist()
    [0.04, 0.64]
    """

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The score of each row; lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them. With a table, column numbers.
        probability : float or array-like of shape (n_rows,) or (n_rows, n_classes)
            The forecast probability of the positive class, or a table with one for each class.

        Returns
        -------
        ndarray of shape (n_rows,)
            One score for each row. `mean_score` gives their mean.
        """
        labels, q = as_forecast(y, probability, tables=True)
        if q.ndim == 2:
            errors = q.copy()
            errors[np.arange(len(q)), _columns(labels, q)] -= 1
            return np.asarray((errors**2).sum(axis=1) / (2 if q.shape[1] == 2 else 1))
        return labels * (1 - q) ** 2 + (1 - labels) * q**2


@dataclass(frozen=True, init=False)
class Misclassification:
    """1 where the likeliest class is wrong, for a vector or an (n, K) table.

    Its mean is one minus the accuracy, and lower is better. Ties go to the lower class.

    Parameters
    ----------
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[true][decided]``. The decision is then the one of least expected cost, and the
        value is what it cost.

    Examples
    --------
    >>> Misclassification()([1, 0], [0.3, 0.3]).tolist()
    [1.0, 0.0]
    >>> Misclassification(costs=[[0, 2], [8, 0]])([1, 0], [0.3, 0.3]).tolist()
    [0.0, 2.0]
    """

    costs: tuple[tuple[float, ...], ...] | None

    def __init__(self, *, costs: ArrayLike | None = None) -> None:
        rows = None
        if costs is not None:
            matrix = as_numbers(costs, "costs").astype(np.float64)
            if matrix.ndim != 2 or len(matrix) != len(matrix.T) or not np.isfinite(matrix).all():
                raise ValueError("costs must be a square matrix of finite costs[true][decided].")
            rows = tuple(map(tuple, matrix.tolist()))
        object.__setattr__(self, "costs", rows)

    def _matrix(self, n_classes: int) -> Floats:
        if self.costs is None:
            return 1 - np.eye(n_classes)
        if len(self.costs) != n_classes:
            raise ValueError(
                f"costs is for {len(self.costs)} classes, probability for {n_classes}. Give costs "
                "one row and one column for each class."
            )
        return np.array(self.costs)

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The score of each row; lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them. With a table, column numbers.
        probability : float or array-like of shape (n_rows,) or (n_rows, n_classes)
            The forecast probability of the positive class, or a table with one for each class.

        Returns
        -------
        ndarray of shape (n_rows,)
            One score for each row. `mean_score` gives their mean.
        """
        labels, q = as_forecast(y, probability, tables=True)
        if q.ndim == 2:
            costs = self._matrix(q.shape[1])
            expected = -q if self.costs is None else q @ costs
            return np.asarray(costs[_columns(labels, q), expected.argmin(axis=1)])
        costs = self._matrix(2)
        fp, fn = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
        # Dividing first makes a tie at the cutoff fall as it does in CostLoss.
        positive = q > fp / (fp + fn) if fp + fn > 0 else q * (fp + fn) > fp
        decided = np.asarray(positive, dtype=np.intp)
        return np.asarray(labels * costs[1, decided] + (1 - labels) * costs[0, decided])[()]


@dataclass(frozen=True)
class AbsoluteDeviation:
    """|y - probability|. Improper: it rewards rounding every forecast to 0 or 1.

    Lower is better.

    Examples
    --------
    >>> AbsoluteDeviation()([1, 0], [0.75, 0.75]).tolist()
    [0.25, 0.75]
    """

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The score of each row; lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        probability : float or array-like of shape (n_rows,)
            The forecast probability of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            One score for each row. `mean_score` gives their mean.
        """
        labels, q = as_forecast(y, probability)
        return labels * (1 - q) + (1 - labels) * q


def is_symmetric(rule: Rule) -> bool:
    """Return whether the rule scores the same whichever class is the positive one."""
    y = np.tile([0.0, 1.0], 4)
    probability = np.repeat([0.02, 0.2, 0.4, 0.49], 2)  # Any cutoff but 0.5 shows at one of these.
    mirrored = apply_rule(rule, 1 - y, 1 - probability)
    return np.allclose(apply_rule(rule, y, probability), mirrored, atol=0)
