"""Find a value's bin in SQL as a card finds it in Python, whatever the type of its column.

Each value is read twice: as plain text, and as a number. The query then lists, for each bin, the
texts and numbers that `codes_of` gives to its categories, so the rule itself is not repeated here.
"""

import datetime
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from boostloss.data.categories import MISSING_MARKS, TRUTHS, UNKNOWN, as_number, codes_of, meaning
from boostloss.data.checks import Category
from boostloss.scorecards.bins import Term
from boostloss.scorecards.export.dialects import Dialect, case
from boostloss.scorecards.reader import LARGEST_EXACT, Reader, is_long_integer, lost_in_conversion

_LETTERS_PER_STEP = 12  # SQLite limits how deeply calls may be nested.
# These words are numbers too, but not every database can cast them.
_NUMBER_WORDS = [*TRUTHS, "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"]

# Each has a test, and the result where it is the first to hold.
_Branches = list[tuple[str, object]]


class Lookup:
    """The steps that read a feature's column, and then the `place` of its value's bin."""

    def __init__(self, term: Term, reader: Reader, dialect: Dialect, index: int) -> None:
        self._term = term
        self._dialect = dialect
        self._index = index
        self._text = f"t.text_{index}"
        self._number = f"t.number_{index}"
        self._is_named = term.position in reader.categories
        listed = [(name, k) for k, each in enumerate(term.bins) for name in each.categories or ()]
        # In a column of numbers, only special codes that are text are matched by name.
        self._listed = [pair for pair in listed if self._is_named or isinstance(pair[0], str)]
        self._names = [name for name, _ in self._listed]
        self._lowered = _lowered_letters(self._names)
        self._zeros_are_missing = reader.zeros_are_missing

    @cached_property
    def steps(self) -> list[dict[str, str]]:
        """The columns that each step computes. The first reads the user's table."""
        dialect = self._dialect
        text = f"text_{self._index}"
        number = f"number_{self._index}"
        # Without its table's name, SQLite would read a misspelt column as a string.
        column = f"t.{dialect.name(self._term.name)}"
        exact = dialect.exact_text.format(column)
        first = {text: dialect.trimmed.format(exact), number: dialect.number.format(column)}
        if self._names:
            first[f"exact_{self._index}"] = exact
            first[f"converted_{self._index}"] = dialect.is_converted.format(column)
        elif not self._is_named:  # Turning every number into text would be slow.
            first[text] = f"CASE WHEN {first[number]} IS NULL THEN {first[text]} END"
        steps = [first]
        pairs = list(self._lowered.items())
        for start in range(0, len(pairs), _LETTERS_PER_STEP):
            replaced = self._text
            for pair in pairs[start : start + _LETTERS_PER_STEP]:
                replaced = f"REPLACE({replaced}, {', '.join(map(dialect.literal, pair))})"
            steps.append({text: replaced})
        steps[-1][text] = f"LOWER({steps[-1][text]})"
        if not self._is_named:
            numbers = {word: dialect.literal(as_number(word)) for word in _NUMBER_WORDS}
            from_words = case(self._among(self._text, numbers))
            steps.append({number: f"COALESCE({self._number}, {from_words})"})
        return steps

    @property
    def place(self) -> str:
        """The index of the value's bin, or NULL where Python would refuse the value."""
        term = self._term
        if term.is_linear:
            return f"CASE WHEN {self._number} IS NOT NULL THEN 0 END"
        missing = len(term.bins) - 1
        branches: _Branches = [(f"{self._number} = 0", missing)] if self._zeros_are_missing else []
        if self._is_named:
            branches += self._lost() + self._by_text()
            branches += self._among(self._number, self._places(self._meant_numbers))
        else:
            branches += self._by_text() + self._by_range()
        branches.append((f"{self._text} IS NULL", missing))
        branches += self._among(self._text, dict.fromkeys(MISSING_MARKS, missing))
        if self._is_named and lost_in_conversion([datetime.date.min], self._names):
            branches.append((f"t.converted_{self._index}", "NULL"))
        return case(branches, otherwise=term.unseen_place if self._is_named else None)

    def _by_text(self) -> _Branches:
        """Match exactly where only case tells names apart, and otherwise by plain text."""
        plain = [str(name).strip().lower() for name in self._names]
        counts = Counter(plain)
        # A double would confuse long integers, so they go by their digits.
        digits = [str(meaning(name)) for name in self._names if is_long_integer(name)]
        texts = self._places([word for word in [*_NUMBER_WORDS, *digits] if word not in counts])
        exact = {}
        for (name, place), text in zip(self._listed, plain, strict=True):
            if counts[text] > 1:
                exact[str(name)] = place
            else:
                texts[text.translate(str.maketrans(self._lowered))] = place
        return self._among(f"t.exact_{self._index}", exact) + self._among(self._text, texts)

    def _places(self, values: Sequence[Category]) -> dict[Category, int]:
        pairs = zip(values, codes_of(values, self._names), strict=True)
        return {value: self._listed[code][1] for value, code in pairs if code != UNKNOWN}

    @cached_property
    def _meant_numbers(self) -> list[Category]:
        """The numbers that may stand for a name. These include 0 and 1, for the truths."""
        meanings = [0, 1, *(meaning(name) for name in self._names if not is_long_integer(name))]
        return [each for each in dict.fromkeys(meanings) if not isinstance(each, str)]

    def _lost(self) -> _Branches:
        """Give NULL where the column's type hides which category a value was."""
        values = [True, False, *self._meant_numbers]
        codes = codes_of(values, self._names)
        unmatched = [value for value, code in zip(values, codes, strict=True) if code == UNKNOWN]
        lost = lost_in_conversion(unmatched, self._names)
        tests = [f"{self._text} = '{meaning(k)}'" for k in lost if isinstance(k, bool)]
        numbers = [self._dialect.literal(k) for k in lost if not isinstance(k, bool)]
        tests += [f"{self._number} = {each}" for each in numbers]
        if any(map(is_long_integer, self._names)):
            is_rounded = f"REPLACE({self._text}, '.', '') <> {self._text}"
            tests.append(f"ABS({self._number}) > {LARGEST_EXACT} AND {is_rounded}")
        return [(f"t.converted_{self._index} AND {test}", "NULL") for test in tests]

    def _by_range(self) -> _Branches:
        bins = list(enumerate(self._term.bins))
        listed = {k: place for place, each in bins for k in each.categories or ()}
        branches = self._among(self._number, {k: listed[k] for k in listed if k not in self._names})
        rest = self._term.unseen_place
        for place, each in bins:
            if each.high == math.inf:
                rest = place
            elif each.kind == "range":
                branches.append((f"{self._number} <= {self._dialect.literal(each.high)}", place))
        return [*branches, (f"{self._number} IS NOT NULL", rest)]

    def _among(self, value: str, results: Mapping[Any, object]) -> _Branches:
        """Make one branch for each result, which lists the values that get it."""
        literals = defaultdict(list)
        for each, result in results.items():
            literals[result].append(self._dialect.literal(each))
        return [(f"{value} IN ({', '.join(each)})", result) for result, each in literals.items()]


def _lowered_letters(names: Iterable[Category]) -> dict[str, str]:
    """Return the names' capitals outside ASCII, which not every database would lower."""
    texts = (f"{name}{str(name).lower()}{str(name).lower().upper()}" for name in names)
    letters = sorted({letter for text in texts for letter in text})
    lowered = {k: k.lower() for k in letters if not k.isascii() and k != k.lower()}
    # Python lowers a final sigma differently, so both forms count as one.
    if "σ" in lowered.values():  # noqa: RUF001
        lowered["ς"] = "σ"  # noqa: RUF001
    return lowered
