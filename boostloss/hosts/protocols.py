"""The interface that each host implements for the rest of boostloss."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from boostloss.data.categories import Categories
from boostloss.data.checks import Estimator, Features, Floats, Params
from boostloss.data.columns import as_codes, category_dtypes
from boostloss.data.rows import Rows
from boostloss.hosts._shared import pop_first, scaled_count
from boostloss.selection.trainer import Candidate, Data, Run, Trainer

Booster = TypeVar("Booster")


class EvalSet(NamedTuple):
    """Rows on which the host logs its metrics. At most one set validates the fit's choices."""

    rows: Rows
    role: Literal["validation", "training", "other"]


@dataclass(frozen=True)
class Overrides:
    """What a classifier's parameters, and the arguments of its ``fit``, add to the estimator."""

    seed: int | None
    patience: int | None
    tunes_learning_rate: bool
    tailors: bool = False  # Whether a loss other than log-loss may be trained.
    # This gives the record that the final training starts with, so that a tracker logs it too.
    record: Callable[[Candidate], str] = lambda candidate: ""
    arguments: Params = field(default_factory=dict)  # Those of the estimator's own ``fit``.
    eval_sets: Sequence[EvalSet] = ()  # These are the sets whose metrics the user wants logged.

    @property
    def has_validation(self) -> bool:
        return any(each.role == "validation" for each in self.eval_sets)


class BoosterTrainer(Trainer[Booster, Data]):
    """The trainer of a host. Only its final training is logged, tracked and given the record.

    A subclass reads the estimator's settings into these attributes, and refuses what cannot work.
    """

    params: Params
    callbacks: list[Any]  # These are the user's, but for those that stop early.
    names_metric: bool  # Whether the user says which metric early stopping follows.
    own_patience: int | None  # The estimator itself would stop after so many rounds without gain.
    row_limits: tuple[str, ...] = ()  # These parameters count rows, and so shrink for a sample.
    retrains_to_stop: bool = False  # Whether the rounds after the best one cannot be cut off.
    rounds: int = 100  # These two defaults are LightGBM's.
    learning_rate: float = 0.1

    def __init__(
        self, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> None:
        self.estimator = estimator
        self.names = names
        self.overrides = overrides
        # The final training puts here what the host's classifier has, such as ``evals_result_``.
        self.results: Params = {}
        self._read_settings(rows)

    @abstractmethod
    def _read_settings(self, rows: Rows) -> None: ...

    @property
    def patience(self) -> int | None:
        # No host stops while the metric of the training rows is all that it sees.
        has_only_training = self.overrides.eval_sets and not self.overrides.has_validation
        return self.overrides.patience or (None if has_only_training else self.own_patience)

    @property
    def has_callbacks(self) -> bool:
        return bool(self.overrides.eval_sets) or not all(map(_prunes, self.callbacks))

    @property
    def needs_validation(self) -> bool:
        return any(map(_prunes, self.callbacks))

    def for_predicting(self, X: Features) -> Features:
        positions = category_dtypes(X)
        return as_codes(X, positions, np.float64) if positions else X

    def trial(self, data: Data, run: Run[Data]) -> tuple[Booster, int]:
        return self._run(data, run, None)

    def final(self, data: Data, run: Run[Data]) -> tuple[Booster, int]:
        return self._run(data, run, self.overrides.record(run.candidate))

    def _run(self, data: Data, run: Run[Data], record: str | None) -> tuple[Booster, int]:
        """Train, after a first pass to find the best round where one pass cannot do both."""
        # Only the validation rows have a cost, so a run that stops on it cannot log other sets.
        logs_others = record is not None and len(self.overrides.eval_sets) > 1
        if (logs_others and self._stops_on_cost(run)) or (run.patience and self.retrains_to_stop):
            _, rounds = self._train(data, run, None)
            run = replace(run, rounds=rounds, patience=None, first=False)
        return self._train(data, run, record)

    @abstractmethod
    def _train(self, data: Data, run: Run[Data], record: str | None) -> tuple[Booster, int]:
        """Train a booster, and return it with its number of rounds. A trial has no record."""

    def for_sample(self, share: float) -> Self:
        limits = self.params.keys() & self.row_limits
        scaled = {name: scaled_count(self.params[name], share) for name in limits}
        trainer = copy.copy(self)
        trainer.params = self.params | scaled
        return trainer

    def _stops_on_cost(self, run: Run[Data]) -> bool:
        """Return whether the run stops on the cost. Log-loss stops on itself, as in the host."""
        return bool(run.patience) and run.candidate.is_tailored and not self.names_metric

    def _evaluated(self, data: Data, run: Run[Data]) -> dict[int, Data]:
        """Return the data sets to evaluate in each round, by their place among the eval sets."""
        if run.validation is not None and not self.overrides.has_validation:
            return {0: run.validation}
        evaluated = {}
        for place, each in enumerate(self.overrides.eval_sets):
            if each.role == "validation" and run.validation is not None:
                evaluated[place] = run.validation
            elif not self._stops_on_cost(run):
                evaluated[place] = self._eval_data(each, data)
        return evaluated

    def _eval_data(self, eval_set: EvalSet, training: Data) -> Data:
        return self.data(eval_set.rows, training)

    def _callbacks_of(self, run: Run[Data], *, is_final: bool) -> list[Any]:
        """Return the user's callbacks that see this run. Pruning follows only the first one."""
        pruning = [each for each in self.callbacks if _prunes(each) and run.first]
        if pruning and run.validation is None:
            raise ValueError("A pruning callback needs validation rows. Pass eval_set or cv.")
        others = [each for each in self.callbacks if not _prunes(each)]
        return (others if is_final else self._for_trials(others)) + pruning

    def _for_trials(self, callbacks: list[Any]) -> list[Any]:
        """Return those callbacks that a trial needs, in order to train as the final run does."""
        return []


def pop_agreed(params: Params, names: tuple[str, ...], default: Any) -> Any:
    """Remove a parameter under all its names, and return the one value that they give."""
    values = {name: params[name] for name in names if params.get(name) is not None}
    if len(set(map(str, values.values()))) > 1:
        raise ValueError(f"The estimator sets one parameter twice, {values}. Leave one out.")
    return pop_first(params, names, default)


def _prunes(callback: object) -> bool:
    """Return whether a callback reports to an Optuna trial, and so must not be copied or rerun."""
    parts = (callback, *getattr(callback, "__dict__", {}).values())
    return any(type(part).__module__.startswith("optuna") for part in parts)


class Host(Protocol[Booster]):
    """The operations on the models of one boosting library. A host holds no state."""

    sparse_zeros_are_missing: bool = False
    names_categories: bool = True  # Whether its own model file names the categories.
    trainer: type[BoosterTrainer[Booster, Any]]

    def booster_of(self, model: Estimator) -> Booster:
        """Return the booster that a fitted estimator or a booster predicts with."""

    def at_best_round(self, booster: Booster) -> Booster:
        """Return the booster without the rounds after the best one of early stopping."""
        return booster

    def stopped_early(self, booster: Booster) -> bool:
        """Return whether a train function stopped it early, and no rounds were added since."""
        return False

    def convert(self, booster: Booster, intercept: float | None, record: str | None) -> Booster:
        """Return a copy as an ordinary binary model, with this intercept and record if given."""

    def negated(self, booster: Booster) -> Booster:
        """Return an ordinary binary model of the other class, without a record."""
        return self.rescaled(booster, -1, 0)

    def rescaled(self, booster: Booster, slope: float, shift: float) -> Booster:
        """Return a copy of an ordinary binary model whose margin is ``slope * margin + shift``."""

    def leaf_counts(
        self, booster: Booster, estimator: Estimator, rows: Rows
    ) -> tuple[Floats, Floats]:
        """Return the counts of training rows, and of these rows, by leaf of the first tree."""

    def gives_log_odds(self, model: Estimator) -> bool:
        """Return whether the model's objective shows that its margins are log-odds."""
        return True

    def own_cutoff(self, model: Estimator) -> float:
        """Return the probability above which the library's ``predict`` says the second class."""
        return 0.5

    def categories(self, booster: Booster, found: Categories) -> Categories | None:
        """Return the categories that the booster was trained on, given those ``found`` in a frame.

        It returns None if the library keeps no list, and matches any value by itself.
        """

    def load(self, path: str) -> Booster:
        """Check a model file for damage, and load it."""

    def shape(self, booster: Booster) -> tuple[int, int, list[str] | None]:
        """Return the number of rounds, the number of features, and their names if it has any."""

    def prediction_settings(self, estimator: Estimator) -> Params:
        """Return the parameters that `margin` needs and a model file lacks, as JSON values."""

    def classifier(self, booster: Booster, settings: Params) -> Estimator:
        """Return an unfitted estimator with these `prediction_settings`."""

    def read_record(self, booster: Booster) -> str | None:
        """Return the text of the booster's boostloss record, or None."""

    def with_record(self, booster: Booster, record: str) -> Booster:
        """Return the booster with this record. The one that was passed may be changed."""

    def margin(self, booster: Booster, estimator: Estimator, X: Features) -> Floats:
        """Return the log-odds for X, with the estimator's settings for predicting."""

    def importances(self, booster: Booster, estimator: Estimator) -> Floats:
        """Return each feature's importance, of the type that the estimator asks for."""

    def unfitted_copy(self, estimator: Estimator) -> Estimator:
        from sklearn.base import clone  # slow to import

        return clone(estimator)

    def declared_categories(self, estimator: Estimator) -> Sequence[int | str]:
        """Return the columns whose raw values the estimator is told to read as categories."""
        return ()

    def reads_text(self, estimator: Estimator) -> bool:
        """Return whether some columns hold texts or vectors, which only the host can read."""
        return False

    def upgrade(self, estimator: Estimator) -> None:
        """Complete an estimator that an older version of the host pickled."""
        return None
