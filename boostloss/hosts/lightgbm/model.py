"""Edit LightGBM's model text, the only way to give a trained model an intercept and a link."""

import re
from urllib.parse import quote, unquote

import lightgbm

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
        raise ValueError("A random forest (boosting='rf') cannot be continued or converted.")


def _shifted(tree: str, intercept: float) -> str:
    def shift(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + intercept) for value in line[2].split())

    return re.sub(r"^((?:leaf_value|internal_value|leaf_const)=)(.*)$", shift, tree, flags=re.M)


def to_probability_model(
    booster: lightgbm.Booster, intercept: float | None, record: str | None
) -> lightgbm.Booster:
    text = booster.model_to_string(num_iteration=-1)
    check_log_odds(text)
    header, first_line, body = text.partition("\nTree=0\n")
    if not body:
        raise ValueError("The booster has no trees yet.")
    # tree_sizes holds byte counts, which go stale. LightGBM does without it.
    header = re.sub(r"^(objective|tree_sizes)=.*\n", "", header, flags=re.M)
    header = header.replace("\nfeature_names=", f"\nobjective={_BINARY}\nfeature_names=", 1)
    first_tree, gap, rest = body.partition("\n\n")
    if record is not None:
        line = f"[boostloss_{quote(record, safe='')}: ]\n"
        rest = _RECORD_LINE.sub("", rest).replace("\nparameters:\n", f"\nparameters:\n{line}", 1)
    rest = re.sub(r"^\[objective: .*\]$", "[objective: binary]", rest, flags=re.M)
    text = header + first_line + _shifted(first_tree, intercept or 0) + gap + rest
    converted = lightgbm.Booster(model_str=text)
    converted.best_iteration, converted.best_score = booster.best_iteration, booster.best_score
    converted.params = booster.params | {"objective": "binary"}
    return converted


def read_record(booster: lightgbm.Booster) -> str | None:
    found = _RECORD_LINE.search(booster.model_to_string(num_iteration=1))
    return unquote(found[1]) if found else None
