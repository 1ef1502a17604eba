"""The one rule for matching values to a model's categories: for trees, cards and CatBoost.

An exact match wins. Next comes a category that differs only in case or surrounding spaces, and then
one that a reader of CSV files could have turned into the value, such as "007" into 7 or "yes" into
True. A value that fits two categories equally well is unknown.
"""

import hashlib
import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from numbers import Integral
from typing import TypeAlias

from boostloss.data.checks import Category, Number

# By the column's position: its categories, and whether they are ordered.
Categories: TypeAlias = dict[int, tuple[list[Category], bool]]
# What a CatBoost model keeps in their place, by position: see `hidden`.
Checksums: TypeAlias = dict[int, tuple[list[str], list[int]]]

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
_TAG = bytes(8)  # Masked, these zeros are the tag by which a masked category is found.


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


def codes_of(values: Sequence[Category], known: Sequence[Category]) -> list[int]:
    """Return each value's place among the known categories, or `UNKNOWN`. None may be missing."""
    codes = [UNKNOWN] * len(values)
    unmatched = list(range(len(values)))
    for key in (_exactly, _spelt, meaning):
        if not unmatched:
            break
        table: dict[object, int] = {}
        for code, each in enumerate(map(key, known)):
            table[each] = UNKNOWN if each in table else code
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


def hidden(categories: Sequence[Category]) -> tuple[list[str], list[int]]:
    """Return what stands for the categories in a file that must not name them.

    CatBoost needs each in its exact spelling. The checksums tell whether a guess at it is right.
    Those that could not be guessed, such as "McDonald" from "mcdonald", are also kept under a mask
    that only a value of the same meaning removes.
    """
    masked = [
        _masked(_TAG + json.dumps(each).encode(), meaning(each)).hex()
        for each in categories
        if _checksum(each) not in map(_checksum, _guesses(meaning(each)))
    ]
    return sorted(masked), sorted(map(_checksum, categories))


def recovered(values: list[Category], masked: list[str], checksums: list[int]) -> list[Category]:
    """Return those of the `hidden` categories that any of these values could match."""
    known = set(checksums)
    by_tag = defaultdict(list)
    for text in masked:
        by_tag[text[: 2 * len(_TAG)]].append(text)
    found = [value for value in values if _checksum(value) in known]
    others = [value for value in values if _checksum(value) not in known]
    for value in [*others, 0, 1, "false", "true"]:  # These four may stand for each other.
        meant = meaning(value)
        found += [each for each in _guesses(value) + _guesses(meant) if _checksum(each) in known]
        for text in by_tag[_masked(_TAG, meant).hex()]:
            found.append(json.loads(_masked(bytes.fromhex(text), meant)[len(_TAG) :]))
    return list(dict.fromkeys(map(_whole, found)))


def _guesses(value: Category) -> list[Category]:
    bare = str(_whole(value)).strip()
    return [value, bare, bare.lower(), bare.upper(), bare.capitalize(), bare.title()]


def _whole(value: Category) -> Category:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _checksum(category: Category) -> int:
    return zlib.crc32(ascii(_whole(category)).encode())


def _masked(content: bytes, meant: Category) -> bytes:
    """Put on the mask that belongs to a meaning, or take it off."""
    mask = hashlib.shake_128(ascii(_whole(meant)).encode()).digest(len(content))
    return bytes(first ^ second for first, second in zip(content, mask, strict=True))
