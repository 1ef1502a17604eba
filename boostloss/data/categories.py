"""The one rule for matching values to a model's categories: for trees, cards and CatBoost.

An exact match wins. Next comes a category that differs only in case or surrounding spaces, and then
one that a reader of CSV files could have turned into the value, such as "007" into 7 or "yes" into
True. A value that fits two categories equally well is unknown.
"""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import TypeAlias

from boostloss.data.checks import Category, Number

# By the column's position: its categories, and whether they are ordered.
Categories: TypeAlias = dict[int, tuple[list[Category], bool]]

UNKNOWN = -1  # This is also pandas' code for a missing value.
# pandas, Polars or DuckDB read a column that holds only these words as booleans.
TRUTHS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False}
# These stand for no number. All but "?" are what pandas' read_csv takes for a missing value.
MISSING_MARKS = (
    *("", "?", "na", "n/a", "nan", "null", "none", "<na>", "-nan"),
    *("#n/a", "#n/a n/a", "#na", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
)

_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
_MOST_DIGITS = 20  # A checksum is searched for codes that were padded with zeros up to this width.


def plain_spelling(category: Category) -> Category:
    """Return a text in lower case and without surrounding spaces, and a number as it is."""
    return category.strip().lower() if isinstance(category, str) else category


def meaning(value: object) -> Category:
    """Return what a value is, whatever type a reader gave it: a number, a truth or plain text.

    A truth is the text "true" or "false", since Python takes True and 1 for equal.
    """
    if isinstance(value, Number) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(value)
    # A reader may have turned "2024-01-31" into a date, or into midnight of that day.
    text = str(value).strip().lower().removesuffix(" 00:00:00")
    if text in TRUTHS:
        return "true" if TRUTHS[text] else "false"
    if _INTEGER.fullmatch(text):
        return int(text)  # A float would confuse long identifiers.
    return float(text) if _DECIMAL.fullmatch(text) else text


def as_number(value: object) -> float | None:
    """Return the number that a cell holds, NaN for a mark of a missing one, and otherwise None."""
    meant = meaning(value)
    if not isinstance(meant, str):
        return float(meant)
    if meant in TRUTHS:
        return float(TRUTHS[meant])
    return math.nan if meant in MISSING_MARKS else None


def _exactly(value: Category) -> object:
    return value, isinstance(value, bool)


def _spelt(value: Category) -> object:
    return plain_spelling(value) if isinstance(value, str) else _exactly(value)


def _codes_by(key: Callable[[Category], object], known: Sequence[Category]) -> dict[object, int]:
    codes: dict[object, int] = {}
    for code, each in enumerate(map(key, known)):
        codes[each] = UNKNOWN if each in codes else code
    return codes


def codes_of(values: Sequence[Category], known: Sequence[Category]) -> list[int]:
    """Return each value's place among the known categories, or `UNKNOWN`. None may be missing."""
    codes = [UNKNOWN] * len(values)
    unmatched = list(range(len(values)))
    for key in (_exactly, _spelt, meaning):
        if not unmatched:
            break
        table = _codes_by(key, known)
        if key is meaning:
            table = _truths_as_digits(table) | table
        for place in unmatched:
            codes[place] = table.get(key(values[place]), UNKNOWN)
        # A value that is ambiguous under one key stays so under the looser ones.
        unmatched = [place for place in unmatched if codes[place] == UNKNOWN]
    return codes


def _truths_as_digits(codes: dict[object, int]) -> dict[object, int]:
    """Let 1 and 0 stand for the two truths, as they do in SQLite, and the other way round."""
    if "true" in codes and "false" in codes:  # With only one, 0 would match the grade "F".
        return {1: codes["true"], 0: codes["false"]}
    if codes.keys() == {0, 1}:
        return {"true": codes[1], "false": codes[0]}
    return {}


def checksum(category: Category) -> int:
    """Return the number that stands for a category in a file that must not name it."""
    if isinstance(category, float) and category.is_integer():
        category = int(category)
    return zlib.crc32(ascii(category).encode())


def recovered(values: Iterable[Category], checksums: Iterable[int]) -> list[Category]:
    """Return the categories behind these checksums that any of the values could match."""
    known = set(checksums)
    found = {}
    for value in values:
        for guess in [value] if checksum(value) in known else _other_forms(value):
            if checksum(guess) in known:
                found[guess] = None
    return list(found)


def _other_forms(value: Category) -> list[Category]:
    """Return the forms in which a category is commonly held, if it means what this value does."""
    meant = meaning(value)
    forms: list[Category] = [meant]
    texts = [str(value).strip(), str(meant)]
    if meant in (0, 1, "true", "false"):
        truth = meant in (1, "true")
        forms += [truth, int(truth)]
        texts += [str(int(truth)), *(word for word in TRUTHS if TRUTHS[word] == truth)]
    if not isinstance(meant, str) and math.isfinite(meant):
        texts += [f"{meant:.1f}", f"{meant:.2f}"]
        if meant == int(meant):
            texts += [str(int(meant)).zfill(width) for width in range(_MOST_DIGITS + 1)]
    for text in texts:
        forms += [text, text.lower(), text.upper(), text.capitalize(), text.title()]
    return forms
