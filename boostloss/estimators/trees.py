"""Boosted trees that take a cutoff, and use a tailored loss only where it lowers the cost."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._validation import Floats, as_positive, as_sample_weight, check_lengths
from boostloss.boosting.objective import as_blend
from boostloss.estimators._base import CutoffClassifier
from boostloss.estimators._features import categories_of, host_features
from boostloss.estimators._selection import auto_candidates, select
from boostloss.hosts import default_estimator, host_of
from boostloss.hosts._shared import as_seed
from boostloss.hosts.protocols import Candidate, Trainer
from boostloss.losses.base import Loss

_FOLDS = 4
_ENOUGH_VALIDATION_ROWS = 10_000
_FEWEST_OF_A_CLASS = 20  # with fewer, a validation split says nothing
_UNVALIDATED_ROUNDS = 100


class TailoredClassifier(CutoffClassifier):
    """LightGBM or XGBoost, trained for a cutoff and predicting at it.

    Parameters
    ----------
    estimator : LGBMClassifier or XGBClassifier, optional
        Supplies the host and its settings, and is not changed. By default LightGBM with up to
        1,000 trees at a learning rate of 0.05, stopped early.
    cutoff, fp, fn : float, optional
        The cutoff, or the costs of a false positive and a false negative. Without either, the
        loss's own cutoff, or 0.5.
    loss : "auto" or Loss
        "auto" tries log-loss and Beta losses of three widths, and keeps log-loss unless one of
        them clearly costs less on validation data. A `Loss` is used as given.
    blend : float, optional
        The share of log-loss mixed in. By default 0.02 for "auto" and 0 for a given loss.
    pos_label : optional
        The class that the cutoff applies to. Needed unless it is 1 or True.
    learning_rates : sequence of float, optional
        Tried for every loss, in place of the estimator's.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a lower validation cost. By default the estimator's.
    cv : int, splitter or iterable of splits, optional
        How to validate, if `fit` gets no ``X_val``. By default stratified quarters, as many as
        give 10,000 rows. The choice is then refitted on all rows. For rows in time order, pass
        ``TimeSeriesSplit``.
    progress : bool
        Show a progress bar.
    random_state : int, optional
        Seeds the split, and the estimator unless it has its own seed.

    Attributes
    ----------
    booster_ : lightgbm.Booster or xgboost.Booster
        An ordinary binary model of the probability of ``pos_label``.
    loss_, blend_, learning_rate_, n_iter_
        What it was trained with; ``n_iter_`` counts its rounds.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``. Empty if nothing was validated.
    cutoff_, classes_, feature_importances_
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cutoff: float | None = None,
        fp: float | None = None,
        fn: float | None = None,
        loss: Loss | str = "auto",
        blend: float | None = None,
        pos_label: object = None,
        learning_rates: Sequence[float] | None = None,
        early_stopping_rounds: int | None = None,
        cv: Any = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.loss = loss
        self.blend = blend
        self.pos_label = pos_label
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
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit. Rows with the same ``groups`` value stay on one side of each validation split.

        With ``X_val`` and ``y_val``, those rows validate and are never trained on.
        """
        self._fit_cutoff()
        self._categories = categories_of(X)
        features = self._features(X, reset=True)
        sample = Rows(*self._fit_labels(y, sample_weight), features)
        check_lengths(X=range(features.shape[0]), y=sample.y)
        self._settings = clone(default_estimator() if self.estimator is None else self.estimator)
        seed = as_seed(self.random_state)
        names = getattr(self, "feature_names_in_", None)
        host = host_of(self._settings).trainer(
            self._settings, None if names is None else list(names), seed
        )
        candidates, patience = self._candidates(host), self._patience(host)

        own_split = self._own_split(sample, X_val, y_val, sample_weight_val, groups)
        folds, units = [], np.arange(len(sample.y))
        if own_split is None and (len(candidates) > 1 or patience):
            if groups is not None:
                units = np.unique(column_or_1d(np.asarray(groups)), return_inverse=True)[1]
                check_lengths(y=sample.y, groups=units)
            folds = self._folds(sample, None if groups is None else units, seed)
            if not folds and (patience or self.learning_rates is not None):
                if self.estimator is None:
                    host.rounds = _UNVALIDATED_ROUNDS
                warnings.warn(
                    f"With fewer than {_FEWEST_OF_A_CLASS} rows of a class nothing is validated: "
                    f"training {host.rounds} rounds at the first learning rate. Set cv to insist.",
                    stacklevel=2,
                )
        splits = (
            (sample.take(fit), replace(sample, groups=units).take(held)) for fit, held in folds
        )

        fits = len(candidates) if own_split else len(folds) * len(candidates) + 1
        with tqdm(desc="Fitting", total=fits, disable=not self.progress) as progress:
            chosen, rounds, table = candidates[0], host.rounds, dict[str, list[Any]]()
            if own_split or folds:
                validated = [own_split] if own_split else splits
                trial, table = select(
                    host, self._settings, candidates, validated, self.cutoff_, patience, progress
                )
                chosen, booster = trial.candidate, trial.booster
                rounds = round(np.mean(trial.rounds)) if patience or own_split else rounds
            if own_split is None:
                booster, rounds = host.train(host.data(sample), chosen, rounds)
                progress.update()

        for column in {"cost", "smoothed_cost", "standard_error"} & set(table):
            table[column] = [self._cost_unit * value for value in table[column]]
        self.booster_, self.candidates_, self.n_iter_ = booster, table, rounds
        self.loss_, self.blend_, self.learning_rate_, _ = chosen
        return self

    def _features(self, X: Any, *, reset: bool) -> Any:
        if hasattr(X, "columns"):  # names first: they explain more than a wrong dtype does
            validate_data(self, X, reset=reset, skip_check_array=True)
            return host_features(X, self._categories)
        features = host_features(X, self._categories)
        return validate_data(self, features, reset=reset, skip_check_array=True)

    def _candidates(self, host: Trainer[Any, Any]) -> list[Candidate]:
        listed = [host.learning_rate] if self.learning_rates is None else self.learning_rates
        rates = [as_positive(rate, "A learning rate") for rate in listed]
        if not rates:
            raise ValueError("learning_rates is empty.")
        blend = None if self.blend is None else as_blend(self.blend)
        if isinstance(self.loss, Loss):
            return [Candidate(self.loss, blend or 0.0, rate) for rate in rates]
        if self.loss != "auto":
            raise ValueError(
                f"loss must be 'auto' or a loss such as BetaLoss(6, 14); got {self.loss!r}. "
                "Log-loss is BetaLoss(0, 0)."
            )
        return auto_candidates(self.cutoff_, blend, rates)

    def _patience(self, host: Trainer[Any, Any]) -> int | None:
        if self.early_stopping_rounds is None:
            return host.patience
        return int(
            check_scalar(self.early_stopping_rounds, "early_stopping_rounds", Integral, min_val=1)
        )

    def _own_split(
        self, sample: Rows, X: Any, y: ArrayLike | None, weight: ArrayLike | None, groups: Any
    ) -> tuple[Rows, Rows] | None:
        if X is None and y is None and weight is None:
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        if self.cv is not None or groups is not None:
            raise ValueError("Validate either on X_val and y_val, or by cv and groups; not both.")
        features, labels = self._features(X, reset=False), self._encode(y)
        check_lengths(X_val=range(features.shape[0]), y_val=labels)
        return sample, Rows(
            labels, as_sample_weight(weight, labels), features, groups=np.arange(len(labels))
        )

    def _folds(self, sample: Rows, groups: Any, seed: int | None) -> list[tuple[Any, Any]]:
        if self.cv is None or isinstance(self.cv, Integral):
            kind = StratifiedKFold if groups is None else StratifiedGroupKFold
            splitter = kind(self.cv or _FOLDS, shuffle=True, random_state=seed)
        else:
            splitter = check_cv(self.cv)
        folds = splitter.split(sample.X, sample.y, groups)
        counted = (
            np.ones(len(sample.y), bool)
            if sample.sample_weight is None
            else sample.sample_weight > 0
        )

        def rarer_class(rows: Any) -> int:
            return int(np.bincount(sample.y[rows][counted[rows]].astype(int), minlength=2).min())

        if self.cv is None:
            if rarer_class(slice(None)) < _FEWEST_OF_A_CLASS:
                return []
            folds = islice(folds, math.ceil(_FOLDS * _ENOUGH_VALIDATION_ROWS / counted.sum()))
        # The first folds of a time series may not have met both classes yet.
        usable = [(fit, held_out) for fit, held_out in folds if rarer_class(fit)]
        if not usable:
            raise ValueError(
                "cv gave no split whose training rows hold both classes. If it is a generator, it "
                "is spent after one fit: pass the splitter or a list."
            )
        return usable

    def _margin(self, X: Any) -> Floats:
        return host_of(self.booster_).margin(
            self.booster_, self._settings, self._features(X, reset=False)
        )

    @property
    def feature_importances_(self) -> Floats:
        """As the estimator's own would be, by its ``importance_type``."""
        check_is_fitted(self, "booster_")
        return host_of(self.booster_).importances(self.booster_, self._settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
