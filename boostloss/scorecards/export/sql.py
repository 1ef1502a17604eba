"""A card as a SELECT, whose steps find the values, their bins and points, the total and reasons."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

import numpy as np

from boostloss.scorecards.bins import NO_EFFECT
from boostloss.scorecards.export.dialects import DIALECTS, Dialect, case, number
from boostloss.scorecards.export.sql_values import Lookup
from boostloss.scorecards.scoring import flags_empty_rows, unknown_bins
from boostloss.scorecards.table import PointsTable, single_threshold, typical_points

_MOST_ARGUMENTS = 100  # SQLite's functions take at most 127.


class _Query:
    """A chain of steps. Each reads the one before it as "t", and passes its columns on."""

    def __init__(self, dialect: Dialect, table: str, columns: dict[str, str]) -> None:
        self._dialect = dialect
        self._names = list(columns)
        # The steps' names must differ from the table's.
        self._prefix = "stage" if "step" in table.lower() else "step"
        self._steps = [self._select(columns, table)]

    def _select(self, columns: dict[str, str], source: str) -> str:
        listed = (f"{sql} AS {name}" for name, sql in columns.items())
        return "SELECT\n    " + ",\n    ".join(listed) + f"\n  FROM {source} AS t"

    def add(self, new: dict[str, str], dropped: Container[str] = ()) -> None:
        """Add a step that computes some columns, and leaves others behind."""
        columns = {name: f"t.{name}" for name in self._names if name not in dropped} | new
        self._steps.append(self._select(columns, f"{self._prefix}_{len(self._steps)}"))
        self._names = list(columns)

    def result(self, columns: dict[str, str]) -> str:
        steps = ",\n".join(
            f"{self._prefix}_{place} AS (\n  {step}{self._dialect.fence}\n)"
            for place, step in enumerate(self._steps, 1)
        )
        source = f"(\nWITH {steps}\nSELECT * FROM {self._prefix}_{len(self._steps)}\n)"
        quoted = {self._dialect.name(name): sql for name, sql in columns.items()}
        return self._select(quoted, source)


def to_sql(
    card: PointsTable,
    table: str | Sequence[str],
    dialect_name: str,
    keep: Sequence[str],
    top: int,
    by_feature: bool,
) -> str:
    """Write the query that `Scorecard.to_sql` describes."""
    path = _checked_names(table, "table")
    keep = _checked_names(keep, "keep")
    if not 1 <= len(path) <= 3:
        raise ValueError(f"table must be a name, or up to three parts of one; got {table!r}.")
    dialect = _checked_dialect(dialect_name)
    kept = {f"kept_{place}": f"t.{dialect.name(name)}" for place, name in enumerate(keep)}
    query = _with_points(card, dialect, ".".join(map(dialect.name, path)), kept)
    points = [f"points_{index}" for index in range(len(card.terms))]
    query.add({"total": " + ".join([number(card.base), *(f"t.{name}" for name in points)])})
    query.add({"choice": _choice(card)})

    outputs = {"points": "t.total", "flag": "CASE WHEN t.choice > 0 THEN 1 ELSE t.choice END"}
    outputs |= _reasons(query, card, dialect, top)
    outputs["n_unknown"] = "t.n_unknown"
    if card.scale is not None and card.scale.actions:
        names = map(dialect.literal, card.scale.as_actions().names)
        outputs["action"] = case(enumerate(names), "t.choice")
    for term, name in zip(card.terms, points, strict=True) if by_feature else ():
        outputs[f"points_{term.name}"] = f"t.{name}"
    _check_distinct_names(card, keep, list(outputs), dialect)
    passed_on = {name: f"t.{alias}" for name, alias in zip(keep, kept, strict=True)}
    return query.result(passed_on | outputs)


def _checked_names(names: str | Sequence[str], argument: str) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) and name for name in listed):
        raise TypeError(
            f"{argument} must hold names, as strings that are not empty; got {names!r}."
        )
    return listed


def _checked_dialect(given: object) -> Dialect:
    name = str(given).strip().lower().replace("postgresql", "postgres")
    if name not in DIALECTS:
        raise ValueError(
            f"to_sql knows no dialect {given!r}. It writes only those that were run on a real "
            f"database: {', '.join(DIALECTS)}. For another, build the query from to_frame()."
        )
    return DIALECTS[name]


def _check_distinct_names(
    card: PointsTable, keep: list[str], outputs: list[str], dialect: Dialect
) -> None:
    """Refuse columns of the result, or of the source, whose names differ at most in case."""
    names = [name.lower() for name in (*keep, *outputs)]
    if twice := [name for name in keep if names.count(name.lower()) > 1]:
        raise ValueError(
            f"keep holds {twice[0]!r}, which the result would have twice. Its other columns are "
            f"{outputs}. Leave it out, or rename it in a view."
        )
    counts = Counter(name.lower() for name in card.reader.names or ())
    for term in card.terms if dialect.key != "postgres" else ():
        if counts[term.name.lower()] > 1:
            raise ValueError(
                f"The column {term.name!r} differs from another only in case, which most databases "
                "ignore. Rename one of them, and refit."
            )


def _with_points(card: PointsTable, dialect: Dialect, table: str, kept: dict[str, str]) -> _Query:
    """Start a query with each feature's points, and the number of unknown values."""
    lookups = [Lookup(term, card.reader, dialect, k) for k, term in enumerate(card.terms)]
    first = {name: sql for each in lookups for name, sql in each.steps[0].items()}
    query = _Query(dialect, table, kept | first or {"one": "1"})
    for step in range(1, max((len(each.steps) for each in lookups), default=0)):
        later = [each.steps[step] for each in lookups if step < len(each.steps)]
        query.add({name: sql for each in later for name, sql in each.items()})
    query.add({f"bin_{index}": each.place for index, each in enumerate(lookups)})
    new = {}
    unknown = []
    for index, term in enumerate(card.terms):
        if term.is_linear:
            points = f"{number(term.bins[0].points)} * t.number_{index}"
        else:
            points = case(enumerate(number(each.points) for each in term.bins), f"t.bin_{index}")
        # PostgreSQL would add up points that are not whole as decimals.
        new[f"points_{index}"] = points if card.scale else f"CAST({points} AS {dialect.double})"
        known = ", ".join(map(str, np.flatnonzero(~unknown_bins(card, term)))) or "NULL"
        unknown.append(f"CASE WHEN t.bin_{index} IN ({known}) THEN 0 ELSE 1 END")
    query.add(new | {"n_unknown": "\n      + ".join(unknown) or "0"}, dropped=first)
    return query


def _choice(card: PointsTable) -> str:
    """Give 0 where a row passes, and otherwise 1 or its action's index. A NULL total gets NULL."""
    if card.scale is None:
        tests = [(f"t.total > {number(float(single_threshold(card)))}", 1)]
    else:
        tests = [(f"t.total < {mark}", k) for k, mark in enumerate(card.scale.marks, 1)][::-1]
    if flags_empty_rows(card):
        tests.append((f"t.n_unknown = {len(card.terms)}", 1))
    return case([("t.total IS NULL", "NULL"), *tests], otherwise=0)


def _reasons(query: _Query, card: PointsTable, dialect: Dialect, top: int) -> dict[str, str]:
    """Add two steps for each rank, which find the strongest effect that is left and its index."""
    reasons = {f"reason_{rank}": f"CAST(NULL AS {dialect.text})" for rank in range(1, top + 1)}
    if not (top and card.terms):
        return reasons
    sign = 1 if card.scale is None else -1
    least = number(NO_EFFECT) if card.scale is None else 0
    side = f"CASE WHEN t.choice > 0 THEN {sign} WHEN t.choice = 0 THEN {-sign} END"
    effects = {
        f"effect_{index}": f"{side} * (t.points_{index} - ({number(typical or 0)}))"
        for index, typical in enumerate(typical_points(card))
    }
    query.add(effects)
    names = [dialect.literal(term.name) for term in card.terms]
    left = {name: f"t.{name}" for name in effects}
    for reason in list(reasons)[: len(effects)]:
        query.add(left | {"strongest": _greatest([str(least), *left.values()], dialect)})
        places = ((f"t.{name}", index) for index, name in enumerate(effects))
        query.add({reason: case([(least, -1), *places], "t.strongest")})
        reasons[reason] = case(enumerate(names), f"t.{reason}")
        left = {
            name: f"CASE WHEN t.{reason} = {index} THEN 0 ELSE t.{name} END"
            for index, name in enumerate(effects)
        }
    return reasons


def _greatest(values: list[str], dialect: Dialect) -> str:
    greatest = values[0]
    for first in range(1, len(values), _MOST_ARGUMENTS):
        listed = ",\n      ".join([greatest, *values[first : first + _MOST_ARGUMENTS]])
        greatest = f"{dialect.greatest}({listed})"
    return greatest
