"""A model's classes, decision, inputs and calibration, and the record that stores them.

Only this module knows the record's keys.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from boostloss.data.checks import PARSING_ERRORS, Floats, JsonObject, Params, as_cutoff, as_float
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.costs import COST_NAMES
from boostloss.decisions.rule import PER_ROW, Decision
from boostloss.decisions.thresholds import TARGET_SETTINGS
from boostloss.losses.base import ActionsLoss, Loss, MixedLoss
from boostloss.losses.beta import BetaLoss

if TYPE_CHECKING:
    from boostloss.data.inputs import Inputs

_RECORD_FORMAT = 1


@dataclass(frozen=True)
class TrainingRecord:
    """What a model was trained for, and how to act on it. See `training_record`.

    Attributes
    ----------
    loss : Loss or None
        The training loss. None if it used your own weight function, as model files hold no code.
    cutoff : float or None
        Act where the model's probability exceeds this. None if every row has its own cutoff, or
        if the loss is for three or more actions.
    blend : float
        The share of log-loss that was mixed into the loss.
    description : str
        The loss, as text.
    fp, fn, tp, tn : float, "per row" or None
        The costs that a classifier was given, if any.
    pos_label : str, number or None
        The class whose probability the model gives. None unless a classifier made the model.
    classes : tuple or None
        Both classes, in the order of the classifier's ``classes_``.
    budget : float or None
        The share of rows that the classifier was allowed to flag.
    least_saving : float
        With a budget and costs by row, act where the expected saving exceeds this.
    calibration : callable or None
        If the classifier was calibrated, the map from the model's margin to calibrated log-odds:
        straight lines through its ``margins`` and ``log_odds``. ``cutoff`` applies after it.
    min_recall, max_fpr, min_precision, confidence : float or None
        The target that ``cutoff`` was learned for, if any.
    cost_columns : dict or None
        For each cost that names a column of X, that name. Such a cost is "per row".
    calibration_in_trees : bool
        Whether the library's own probability, cut at ``cutoff``, gives the decisions. Otherwise
        they need ``calibration`` too.
    """

    loss: Loss | None
    cutoff: float | None
    blend: float
    description: str
    fp: float | str | None = None
    fn: float | str | None = None
    tp: float | str | None = None
    tn: float | str | None = None
    pos_label: object = None
    classes: tuple[object, ...] | None = None
    budget: float | None = None
    least_saving: float = 0.0
    calibration: Calibration | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    confidence: float | None = None
    min_precision: float | None = None
    cost_columns: dict[str, str] | None = None

    @property
    def calibration_in_trees(self) -> bool:
        return _is_in_trees(self.calibration, self.cutoff)


def _is_in_trees(calibration: Calibration | None, cutoff: float | None) -> bool:
    """Return whether the decisions are the same with this calibration as without it."""
    return calibration is None or (cutoff is not None and not calibration.moves(logit(cutoff)))


@dataclass(frozen=True)
class ModelContext:
    """Everything that is needed, beside a model, to turn a user's rows into classes."""

    classes: tuple[Any, ...]
    # This is the index in ``classes`` of the one whose log-odds the model gives.
    positive: int
    decision: Decision
    inputs: "Inputs"
    calibration: Calibration | None = None
    # It is set only for dates and durations, which JSON has no type for.
    class_dtype: str | None = None
    cost_columns: dict[str, str] | None = None  # For example {"fn": "amount"}.

    def log_odds(self, margin: Floats) -> Floats:
        return margin if self.calibration is None else self.calibration(margin)

    def with_named_costs_by_row(self) -> "ModelContext":
        """Let each cost that names a column differ by row, even if the training rows shared one."""
        if not self.cost_columns:
            return self
        fitted = self.decision
        by_row: Params = dict.fromkeys(self.cost_columns, PER_ROW)
        decision = replace(fitted, cutoff=None, **by_row)
        if fitted.cutoff and fitted.target and (costs := fitted.costs_of(1, {}, {})):
            decision = decision.with_threshold(float(costs.saving(np.array(fitted.cutoff))))
        return replace(self, decision=decision)

    def split_calibration(self) -> tuple[tuple[float, float] | None, "ModelContext"]:
        """Return the slope and shift of the calibration at the cutoff, and a context with the rest.

        The caller puts that line into the model. It is None if it would move no decision.
        """
        anchor = float(logit(self.decision.cutoff or 0.5))
        if self.calibration is None or not self.calibration.moves(anchor):
            return None, self
        slope, shift, rest = self.calibration.split_at(anchor)
        return (slope, shift), replace(self, calibration=rest)

    def to_record(self, loss: Loss | None, blend: float, earlier: str | None = None) -> str:
        """Return the record. An ``earlier`` one keeps its name for a loss that no file can hold."""
        kept = {"description": json.loads(earlier)["description"]} if earlier and not loss else {}
        times = None
        if self.class_dtype is not None:
            ticks = np.array(self.classes, self.class_dtype).astype(np.int64).tolist()
            times = {"dtype": self.class_dtype, "ticks": ticks}
        return record_to_json(
            loss,
            blend,
            **kept,
            **asdict(self.decision),
            cost_columns=self.cost_columns,
            classes=list(self.classes),
            class_times=times,
            pos_label=self.classes[self.positive],
            calibration=None if self.calibration is None else asdict(self.calibration),
            calibration_in_trees=_is_in_trees(self.calibration, self.decision.cutoff),
            inputs=self.inputs.to_json(),
        )

    @classmethod
    def from_record(cls, text: str) -> "ModelContext":
        """Read a context from a record. A train function's has classes 0 and 1, and no inputs."""
        from boostloss.data.inputs import Inputs  # slow to import

        record = record_from_json(text)
        stored = json.loads(text)
        with _explaining_damage():
            inputs = (
                Inputs() if stored.get("inputs") is None else Inputs.from_json(stored["inputs"])
            )
        return cls(
            record.classes or (0, 1),
            1 if record.classes is None else record.classes.index(record.pos_label),
            Decision(**{each.name: getattr(record, each.name) for each in fields(Decision)}),
            inputs,
            record.calibration,
            (stored.get("class_times") or {}).get("dtype"),
            record.cost_columns,
        )


def record_to_json(loss: Loss | None, blend: float, **decision: object) -> str:
    """Return the JSON record of a model that was trained on this loss.

    ``decision`` holds further fields of `TrainingRecord`, and may replace the loss's cutoff.
    """
    record: dict[str, object] = {"format": _RECORD_FORMAT}
    if loss is None:  # A frozen model's loss may not be known.
        record |= {"blend": blend, "description": "an earlier training's loss", "beta_terms": None}
    else:
        terms = [
            [log_factor, term.a, term.b, term.cutoff]
            for log_factor, term in loss.components
            if isinstance(term, BetaLoss)
        ]
        record |= {
            "cutoff": None if isinstance(loss, ActionsLoss) else loss.cutoff,
            "blend": blend,
            "description": repr(loss),
            "beta_terms": terms if len(terms) == len(loss.components) else None,
        }
        if isinstance(loss, ActionsLoss):
            record["has_actions"] = True
    return json.dumps(record | decision, default=str)  # A class may be a date, for example.


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except PARSING_ERRORS as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"The boostloss record in this model is damaged ({cause}). The trees may be intact, "
            "but take the cutoff from a good copy of the model."
        ) from error


def record_from_json(text: str) -> TrainingRecord:
    with _explaining_damage():
        record = json.loads(text)
        if record["format"] <= _RECORD_FORMAT:
            return _checked(record)
    raise ValueError("This model's record was written by a later boostloss. Upgrade to read it.")


def _finite(value: object, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    number = as_float(value, name)
    if not (math.isfinite(number) and least <= number <= most):
        raise ValueError(f"{name} is {number}")
    return number


def _checked(record: JsonObject) -> TrainingRecord:
    _finite(record["format"], "format", 1)
    loss: Loss | None = None
    has_actions = record.get("has_actions") is True
    if record["beta_terms"] is not None:
        terms = tuple(
            (_finite(log_factor, "a factor"), BetaLoss(a, b, cutoff=cutoff))
            for log_factor, a, b, cutoff in record["beta_terms"]
        )
        (first_factor, first), *others = terms
        kind = ActionsLoss if has_actions else MixedLoss
        loss = kind(terms) if others or first_factor else first
    costs = {name: record.get(name) for name in COST_NAMES}
    for name, cost in costs.items():
        if cost not in (None, PER_ROW):
            _finite(cost, name)
    for name, column in (record.get("cost_columns") or {}).items():
        if costs[name] != PER_ROW or not isinstance(column, str):
            raise ValueError(f"{name} is {costs[name]!r}, and its column is {column!r}")
    if not isinstance(record["description"], str):
        raise TypeError("its description is not text")
    shares = {
        name: None if record.get(name) is None else _finite(record[name], name, 0, 1)
        for name in TARGET_SETTINGS
    }
    classes = record.get("classes")
    if classes is not None and (len(classes) != 2 or record["pos_label"] not in classes):
        raise ValueError("its pos_label is not one of two classes")
    pos_label = record.get("pos_label")
    if classes is not None and (times := record.get("class_times")):
        dated = np.array(times["ticks"], np.int64).reshape(2).astype(times["dtype"]).tolist()
        pos_label = dated[classes.index(pos_label)]
        classes = dated
    points = record.get("calibration")
    return TrainingRecord(
        loss,
        None
        if PER_ROW in costs.values() or (has_actions and record["cutoff"] is None)
        else as_cutoff(record["cutoff"]),
        _finite(record["blend"], "blend", 0, 1),
        record["description"],
        **costs,
        pos_label=pos_label,
        classes=None if classes is None else tuple(classes),
        **shares,
        least_saving=_finite(record.get("least_saving", 0), "least_saving", 0),
        calibration=None
        if points is None
        else Calibration(tuple(points["margins"]), tuple(points["log_odds"])),
        cost_columns=record.get("cost_columns"),
    )
