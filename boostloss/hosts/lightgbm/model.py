"""Edit LightGBM's model text, the only way to give a trained model an intercept and a link."""

import copy
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import lightgbm

from boostloss.boosting.lightgbm.params import metric_names, value_of, without
from boostloss.boosting.lightgbm.private import mark_objective
from boostloss.boosting.lightgbm.training import edited, shifted_trees
from boostloss.data.checks import JsonObject, Params, ParamsLike
from boostloss.hosts._interrupts import keeping_interrupts

_BINARY = "binary sigmoid:1"
_END_OF_TREES = "\nend of trees\n"
# LightGBM keeps a loaded model's parameter lines when it saves, and skips those with no value.
RECORD_LINE = re.compile(r"^\[boostloss_(\S+): \]\n", re.MULTILINE)


def check_log_odds(text: str) -> None:
    """Refuse a model whose raw score is not one margin on the log-odds scale."""
    header = text.partition("\nTree=0\n")[0]
    found = re.search(r"^objective=(.*)$", header, re.MULTILINE)
    name = found[1].strip() if found else "custom"
    if name not in ("custom", _BINARY, "cross_entropy") or "\nnum_class=1\n" not in header:
        raise ValueError(
            f"This {name!r} model's raw scores are not binary log-odds: it must have been trained "
            "with a boostloss objective, or with objective='binary'."
        )
    if "\naverage_output\n" in header:
        raise ValueError(
            "A random forest (boosting='rf') cannot be continued or converted, because it "
            "averages its trees. Train with boosting='gbdt'."
        )


def _scaled(trees: str, factor: float) -> str:
    """Return the text of trees with every node's value multiplied."""

    def multiply(line: re.Match[str]) -> str:
        return line[1] + " ".join([repr(factor * float(each)) for each in line[2].split()])

    # A pattern that starts with a line break is found many times faster than one with ^.
    return edited(trees, r"(\n(?:leaf_value|internal_value|leaf_const|leaf_coeff)=)(.*)", multiply)


def _with_record_line(ending: str, record: str) -> str:
    line = f"[boostloss_{quote(record, safe='')}: ]\n"
    if "\nparameters:\n" not in ending:  # LightGBM reads and keeps a model that has none.
        ending = "\nparameters:\n[objective: binary]\n\nend of parameters\n" + ending
    return edited(RECORD_LINE.sub("", ending), r"^parameters:\n", rf"\g<0>{line}")


def completed(text: str, intercept: float, record: str | None) -> str:
    """Turn the text of a model with a custom objective into that of an ordinary binary one."""
    check_log_odds(text)
    header, first_line, body = text.partition("\nTree=0\n")
    if not body:
        raise ValueError("The booster has no trees yet. Train it for at least one round.")
    # tree_sizes holds byte counts, which go stale. LightGBM does without it.
    header = re.sub(r"^(objective|tree_sizes)=.*\n", "", header, flags=re.M)
    header = edited(header, r"^feature_names=", rf"objective={_BINARY}\n\g<0>")
    trees, end, ending = body.partition(_END_OF_TREES)
    first_tree, gap, other_trees = trees.partition("\n\n")
    if intercept:
        first_tree = shifted_trees(first_tree, intercept)
    if record is not None:
        ending = _with_record_line(ending, record)
    ending = re.sub(r"\n\[objective: .*\]", "\n[objective: binary]", ending)
    ending = re.sub(r"\n\[metric: (custom|None)?\]", "\n[metric: binary_logloss]", ending)
    return header + first_line + first_tree + gap + other_trees + end + ending


def _reloaded(text: str, like: lightgbm.Booster) -> lightgbm.Booster:
    booster = lightgbm.Booster(model_str=text)
    booster.best_iteration = like.best_iteration
    booster.best_score = copy.deepcopy(like.best_score)
    booster.params = dict(like.params)
    return booster


def to_probability_model(
    booster: lightgbm.Booster, intercept: float | None, record: str | None
) -> lightgbm.Booster:
    text = completed(booster.model_to_string(num_iteration=-1), intercept or 0, record)
    converted = _reloaded(text, booster)
    converted.params = binary_params(booster.params)
    return converted


def at_best_round(booster: lightgbm.Booster) -> lightgbm.Booster:
    """Return the booster without the trees that `predict` skips after early stopping.

    Only keep_training_booster leaves any.
    """
    if 0 < booster.best_iteration < booster.current_iteration():
        return _reloaded(booster.model_to_string(), booster)
    return booster


def rescaled(booster: lightgbm.Booster, slope: float, shift: float) -> lightgbm.Booster:
    """Return a copy whose margin is ``slope * margin + shift``.

    A negative slope also reverses the monotone constraints.
    """

    def reverse_signs(line: re.Match[str]) -> str:
        return re.sub(r"-?1", lambda sign: str(-int(sign[0])), line[0])

    trees, end, rest = booster.model_to_string(num_iteration=-1).partition(_END_OF_TREES)
    trees = _scaled(trees, slope)
    text = completed(trees + end + RECORD_LINE.sub("", rest), shift, None)
    if slope < 0:
        constraints = r"^(monotone_constraints=|\[monotone_constraints: ).*"
        text = re.sub(constraints, reverse_signs, text, flags=re.M)
    copied = lightgbm.Booster(model_str=text)
    copied.best_iteration = booster.best_iteration
    return copied


def binary_params(params: ParamsLike) -> Params:
    """Return the parameters with which LightGBM itself can go on training and evaluating."""
    if not metric_names(value_of(params, "metric", "")):
        params = without(params, "metric")
    return without(params, "objective") | {"objective": "binary"}


def read_record(booster: lightgbm.Booster) -> str | None:
    found = RECORD_LINE.search(booster.model_to_string(num_iteration=1))
    return unquote(found[1]) if found else None


class Start(NamedTuple):
    """The log-odds at which a training starts, and those of its model if no tree splits."""

    intercept: float
    without_splits: float


class InTraining(lightgbm.Booster):
    """What a booster is turned into while it trains with the intercept held outside.

    Whatever a callback or a tracker saves, copies or predicts from it is the complete model.
    """

    _completion: tuple[Start, str]

    @classmethod
    def adopt(cls, booster: lightgbm.Booster, start: Start, record: str) -> None:
        booster.__class__ = cls
        vars(booster)["_completion"] = start, record

    def model_to_string(
        self, num_iteration: int | None = None, start_iteration: int = 0, *args: Any, **kwargs: Any
    ) -> str:
        start, record = self._completion
        text = super().model_to_string(num_iteration, start_iteration, *args, **kwargs)
        has_split = re.search(r"^split_feature=\d", text, re.MULTILINE)
        intercept = start.intercept if has_split else start.without_splits
        return completed(text, 0 if start_iteration > 0 else intercept, record)

    def model_from_string(self, model_str: str) -> lightgbm.Booster:
        """Become an ordinary booster again. `lightgbm.train` calls this when it ends."""
        with keeping_interrupts(postponed=True):  # Stopped halfway, it would be freed twice.
            del self._completion
            booster: lightgbm.Booster = self
            booster.__class__ = lightgbm.Booster
            mark_objective(booster, custom=False)
            return booster.model_from_string(model_str)

    def _complete(self) -> lightgbm.Booster:
        return _reloaded(self.model_to_string(-1), self)

    def save_model(self, *args: Any, **kwargs: Any) -> lightgbm.Booster:
        self._complete().save_model(*args, **kwargs)
        return self

    def dump_model(self, *args: Any, **kwargs: Any) -> JsonObject:
        return self._complete().dump_model(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return self._complete().predict(*args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return lightgbm.Booster, (None, None, None, self.model_to_string(-1))
