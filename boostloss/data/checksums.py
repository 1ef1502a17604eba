"""Know a column's categories by their checksums, so that a model file need not name them."""

import zlib
from typing import TypeAlias

from boostloss.data.checks import Category
from boostloss.data.columns import Categories, Frame, categories_of, check_kinds, kinds_of

# By the column's position: the kinds of its categories, and their checksums.
Checksums: TypeAlias = dict[int, tuple[list[str], list[int]]]


def checksums_of(categories: Categories) -> Checksums:
    return {
        position: (kinds_of(values), sorted(map(_checksum, values)))
        for position, (values, _) in categories.items()
    }


def known_categories(frame: Frame, checksums: Checksums) -> Categories:
    """Return the frame's categories that were seen in fit, spelt as they were then."""
    found, known = categories_of(frame, list(checksums)), {}
    for position, (kinds, sums) in checksums.items():
        values, seen = found[position][0], set(sums)
        check_kinds(frame.columns[position], values, kinds)
        matches = (
            next((each for each in _spellings(value) if _checksum(each) in seen), None)
            for value in values
        )
        known[position] = [each for each in dict.fromkeys(matches) if each is not None], False
    return known


def _spellings(value: Category) -> list[Category]:
    if not isinstance(value, str):
        return [value]
    bare = value.strip()
    return [value, bare, bare.lower(), bare.upper(), bare.capitalize(), bare.title()]


def _checksum(value: Category) -> int:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return zlib.crc32(ascii(whole).encode())
