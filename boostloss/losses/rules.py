"""Scoring rules on their conventional scales: callables (y, probability) -> one value per row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlog1py, xlogy

from boostloss.data.checks import (
    Floats,
    as_cutoff,
    as_labels,
    as_numbers,
    as_probability,
    check_lengths,
    check_probabilities,
    label_column,
    paired,
    preview,
)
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


def underflows(rule: Rule) -> TypeGuard[Loss]:
    """Return whether this is a loss so narrow that its unnormalized values underflow."""
    return isinstance(rule, Loss) and rule.log_mass < _LEAST_LOG_MASS


def representable(rule: Rule) -> tuple[Rule, str]:
    """Return the rule, rescaled if it would underflow, and a name that says so."""
    if underflows(rule):
        return rule.normalized(), f"{rule!r}.normalized()"
    return rule, rule_name(rule)


def check_representable(rule: Rule) -> None:
    if underflows(rule):
        raise ValueError(f"The values of {rule!r} are too small for floats. Use its .normalized().")


def has_class_columns(probability: ArrayLike) -> bool:
    shape = np.shape(probability)
    return len(shape) == 2 and shape[1] > 1


def _binary(y: ArrayLike, probability: ArrayLike) -> tuple[Floats, Floats]:
    return paired(as_labels(y), as_probability(probability), "probability")


def _multiclass(y: ArrayLike, probability: ArrayLike) -> tuple[NDArray[np.intp], Floats]:
    """Check a multiclass forecast. Return the labels as column numbers, and the table."""
    labels = np.atleast_1d(label_column(y))
    table = as_numbers(probability, "probability").astype(np.float64, copy=False)
    check_lengths(y=labels, probability=table)
    if not labels.size:
        raise ValueError("y and probability must not be empty. Pass at least one row.")
    check_probabilities(table, "probability")
    if not np.allclose(table.sum(axis=1), 1, rtol=0, atol=1e-3):  # It allows for rounded tables.
        raise ValueError("Each row of probability must sum to 1, with one column per class.")
    unknown = labels[~np.isin(labels, np.arange(table.shape[1]))]
    if unknown.size:
        raise ValueError(
            f"labels y must be column numbers of probability, 0 to {table.shape[1] - 1}; "
            f"found {preview(unknown)}."
        )
    return labels.astype(np.intp), table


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
        labels, q = _binary(y, probability)
        return np.where(q > self.cutoff, (1 - labels) * self.cutoff, labels * (1 - self.cutoff))[()]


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
        if has_class_columns(probability):
            columns, table = _multiclass(y, probability)
            return np.asarray(0.0 - xlogy(1, table[np.arange(len(table)), columns]))
        labels, q = _binary(y, probability)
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
        if has_class_columns(probability):
            columns, table = _multiclass(y, probability)
            errors = table.copy()
            errors[np.arange(len(table)), columns] -= 1
            return np.asarray((errors**2).sum(axis=1) / (2 if table.shape[1] == 2 else 1))
        labels, q = _binary(y, probability)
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
        if has_class_columns(probability):
            columns, table = _multiclass(y, probability)
            costs = self._matrix(table.shape[1])
            expected = -table if self.costs is None else table @ costs
            return np.asarray(costs[columns, expected.argmin(axis=1)])
        labels, q = _binary(y, probability)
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
        labels, q = _binary(y, probability)
        return labels * (1 - q) + (1 - labels) * q


def is_symmetric(rule: Rule) -> bool:
    """Return whether the rule scores the same whichever class is the positive one."""
    y = np.tile([0.0, 1.0], 4)
    probability = np.repeat([0.02, 0.2, 0.4, 0.49], 2)  # Any cutoff but 0.5 shows at one of these.
    mirrored = apply_rule(rule, 1 - y, 1 - probability)
    return np.allclose(apply_rule(rule, y, probability), mirrored, atol=0)
