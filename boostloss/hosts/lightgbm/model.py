"""Edit LightGBM's model text, the only way to give a trained model an intercept and a link."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

import lightgbm

from boostloss.hosts.lightgbm.params import names_a_metric, without
from boostloss.hosts.lightgbm.private import mark_objective

_BINARY = "binary sigmoid:1"
# LightGBM keeps a loaded model's parameter lines when it saves, and skips those with no value.
_RECORD_LINE = re.compile(r"^\[boostloss_(\S+): \]\n", re.MULTILINE)


def check_log_odds(text: str) -> None:
    """The model's raw score must be one margin on the log-odds scale."""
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


def _shifted(tree: str, intercept: float) -> str:
    def shift(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + intercept) for value in line[2].split())

    tree = re.sub(r"^((?:leaf_value|internal_value|leaf_const)=)(.*)$", shift, tree, flags=re.M)
    # As LightGBM does for its own intercept. Otherwise `refit` would shrink it.
    return re.sub(r"^shrinkage=.*$", "shrinkage=1", tree, flags=re.M)


def completed(text: str, intercept: float, record: str | None) -> str:
    """The text of an ordinary binary model, from that of one with a custom objective."""
    check_log_odds(text)
    header, first_line, body = text.partition("\nTree=0\n")
    if not body:
        raise ValueError("The booster has no trees yet. Train it for at least one round.")
    # tree_sizes holds byte counts, which go stale. LightGBM does without it.
    header = re.sub(r"^(objective|tree_sizes)=.*\n", "", header, flags=re.M)
    header = header.replace("\nfeature_names=", f"\nobjective={_BINARY}\nfeature_names=", 1)
    first_tree, gap, rest = body.partition("\n\n")
    if intercept:
        first_tree = _shifted(first_tree, intercept)
    if record is not None:
        line = f"[boostloss_{quote(record, safe='')}: ]\n"
        rest = _RECORD_LINE.sub("", rest).replace("\nparameters:\n", f"\nparameters:\n{line}", 1)
    rest = re.sub(r"^\[objective: .*\]$", "[objective: binary]", rest, flags=re.M)
    rest = re.sub(r"^\[metric: (custom|None)?\]$", "[metric: binary_logloss]", rest, flags=re.M)
    return header + first_line + first_tree + gap + rest


def to_probability_model(
    booster: lightgbm.Booster, intercept: float | None, record: str | None
) -> lightgbm.Booster:
    text = completed(booster.model_to_string(num_iteration=-1), intercept or 0, record)
    converted = lightgbm.Booster(model_str=text)
    converted.best_iteration = booster.best_iteration
    converted.best_score = booster.best_score
    converted.params = binary_params(booster.params)
    return converted


def binary_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters with which LightGBM itself can go on training, and evaluate."""
    dropped = ["objective"] if names_a_metric(params) else ["objective", "metric"]
    return without(params, *dropped) | {"objective": "binary"}


def read_record(booster: lightgbm.Booster) -> str | None:
    found = _RECORD_LINE.search(booster.model_to_string(num_iteration=1))
    return unquote(found[1]) if found else None


class InTraining(lightgbm.Booster):
    """What a booster is turned into while it trains with the intercept held outside.

    Whatever a callback or a tracker saves, copies or predicts from it is the complete model.
    """

    _completion: tuple[float, str]

    @classmethod
    def adopt(cls, booster: lightgbm.Booster, intercept: float, record: str) -> None:
        booster.__class__ = cls
        vars(booster)["_completion"] = intercept, record

    def model_to_string(
        self, num_iteration: int | None = None, start_iteration: int = 0, *args: Any, **kwargs: Any
    ) -> str:
        intercept, record = self._completion
        text = super().model_to_string(num_iteration, start_iteration, *args, **kwargs)
        return completed(text, 0 if start_iteration > 0 else intercept, record)

    def model_from_string(self, model_str: str) -> lightgbm.Booster:
        """`lightgbm.train` ends by reloading the model's text, which makes it an ordinary one."""
        del self._completion
        booster: lightgbm.Booster = self
        booster.__class__ = lightgbm.Booster
        mark_objective(booster, custom=False)
        return booster.model_from_string(model_str)

    def _complete(self) -> lightgbm.Booster:
        booster = lightgbm.Booster(model_str=self.model_to_string(-1))
        booster.best_iteration = self.best_iteration
        return booster

    def save_model(self, *args: Any, **kwargs: Any) -> lightgbm.Booster:
        self._complete().save_model(*args, **kwargs)
        return self

    def dump_model(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self._complete().dump_model(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return self._complete().predict(*args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return lightgbm.Booster, (None, None, None, self.model_to_string(-1))
