"""Read a feature's column in SQL as a card reads it in Python."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from boostloss.data.checks import Category
from boostloss.scorecards.columns import BOOLEANS, MISSING_MARKS, spelling
from boostloss.scorecards.export.dialects import Dialect
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.terms import Row, Term

_LARGEST_EXACT = 2**53  # A double holds every integer up to this.
_LETTERS_PER_STEP = 12  # SQLite limits how deeply calls may be nested.
# A database may hold a boolean as any of these.
_BOOLEAN_TEXTS = {name: [name, str(value), f"{value}.0"] for name, value in BOOLEANS.items()}


@dataclass(frozen=True)
class Value:
    """A feature's value, and the tests on it. A test is empty where it never holds."""

    steps: list[dict[str, str]]  # These compute it. The first reads the user's table.
    sql: str
    is_known: str
    literals: Mapping[Category, list[str]]  # For each category, what `sql` may be.
    is_unreadable: str = ""  # It tests the user's table for text that Python would refuse.
    # The categories that only their exact spelling tells apart, which is in the column `exact`.
    exact_literals: Mapping[Category, list[str]] = field(default_factory=dict)
    exact: str = ""

    def is_in(self, row: Row) -> str:
        return _is_among(self.sql, self.literals, row.categories or ())

    def is_exactly(self, row: Row) -> str:
        return _is_among(self.exact, self.exact_literals, row.categories or ())


def _is_among(value: str, literals: Mapping[Category, list[str]], names: Sequence[Category]) -> str:
    listed = [literal for name in names for literal in literals.get(name, ())]
    return f"{value} IN ({', '.join(listed)})" if listed else ""


def value_of(term: Term, reader: Reader, dialect: Dialect, alias: str) -> Value:
    # Without its table's name, SQLite would read a misspelt column as a string.
    column = f"t.{dialect.name(term.name)}"
    names = [name for row in term.rows for name in row.categories or ()]
    unlearnt = [name for row in term.rows if row.is_unlearnt_code for name in row.categories or ()]
    known = [name for name in names if name not in unlearnt]
    is_named = term.position in reader.categories
    if is_named and all(isinstance(name, str | bool) for name in names):
        return _text(column, names, known, dialect, alias)
    if any(isinstance(name, str | bool) or not math.isfinite(name) for name in names):
        raise ValueError(
            f"No one type of column holds all the categories of {term.name!r}. Convert them, as "
            "in .cat.rename_categories(str), and refit."
        )
    read, is_unreadable = f"CAST({column} AS {dialect.double})", ""
    text = f"LOWER(TRIM({dialect.exact_text.format(column)}))"
    is_present = f"{text} NOT IN ({', '.join(map(dialect.literal, MISSING_MARKS))})"
    if term.position in reader.booleans:
        whens = (
            f"WHEN '{k}' THEN {BOOLEANS[name]}" for name in BOOLEANS for k in _BOOLEAN_TEXTS[name]
        )
        read = f"CASE {text} {' '.join(whens)} END"
        is_unreadable = f"{read} IS NULL AND {is_present}"
    elif any(isinstance(name, int) and abs(name) > _LARGEST_EXACT for name in names):
        read = column  # Doubles would confuse long identifiers.
    elif dialect.is_number:
        is_number = dialect.is_number.format(column)
        read = f"CASE WHEN {is_number} THEN {read} END"
        is_unreadable = f"NOT {is_number} AND {is_present}"
    else:  # In these databases NaN is above every number.
        read = f"NULLIF({read}, CAST('NaN' AS {dialect.double}))"
    value, literals = f"t.{alias}", {name: [dialect.literal(name)] for name in names}
    is_known = (
        (_is_among(value, literals, known) or "1 = 0") if is_named else f"{value} IS NOT NULL"
    )
    if unlearnt and not is_named:
        is_known = f"NOT {_is_among(value, literals, unlearnt)}"
    sql = f"NULLIF({value}, 0)" if reader.zeros_are_missing else value
    return Value([{alias: read}], sql, is_known, literals, is_unreadable)


def _text(
    column: str, names: list[Category], known: list[Category], dialect: Dialect, alias: str
) -> Value:
    """Match text whatever its case and surrounding spaces.

    Not every database lowers letters outside ASCII, so those on the card are replaced one by one.
    """
    exact, plain = dialect.exact_text.format(column), {name: str(spelling(name)) for name in names}
    letters = {k for name in names for k in f"{name}{plain[name]}{plain[name].upper()}"}
    # Python lowers a final sigma differently, so both forms count as one.
    lowered = {k: k.lower() for k in sorted(letters) if not k.isascii() and k != k.lower()}
    if "σ" in lowered.values():  # noqa: RUF001
        lowered["ς"] = "σ"  # noqa: RUF001
    steps, pairs = [{alias: dialect.trimmed.format(exact)}], list(lowered.items())
    for first in range(0, len(pairs), _LETTERS_PER_STEP):
        replaced = f"t.{alias}"
        for pair in pairs[first : first + _LETTERS_PER_STEP]:
            replaced = f"REPLACE({replaced}, {', '.join(map(dialect.literal, pair))})"
        steps.append({alias: replaced})
    steps[-1][alias] = f"LOWER({steps[-1][alias]})"
    if "" not in plain.values():
        steps[-1][alias] = f"NULLIF({steps[-1][alias]}, '')"

    counts, table = Counter(plain.values()), str.maketrans(lowered)
    literals, exact_literals = {}, {}
    for name, text in plain.items():
        if counts[text] > 1:
            exact_literals[name] = [dialect.literal(name)]
        else:
            others = [each for each in _BOOLEAN_TEXTS.get(text, ()) if each not in counts]
            literals[name] = list(map(dialect.literal, [text.translate(table), *others]))
    if exact_literals:
        steps[0][f"exact_{alias}"] = exact
    value, exact = f"t.{alias}", f"t.exact_{alias}"
    tests = _is_among(value, literals, known), _is_among(exact, exact_literals, known)
    is_known = " OR ".join(filter(None, tests)) or "1 = 0"
    return Value(steps, value, is_known, literals, "", exact_literals, exact)
