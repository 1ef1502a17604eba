"""A card as a SELECT. SQLGlot quotes every name and category, so that they stay text."""

import functools
import math
import sys
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import Dialect, exp

from boostloss._features import Category
from boostloss._validation import warn
from boostloss.scorecards.table import PointsTable, single_threshold, typical_points
from boostloss.scorecards.terms import NO_EFFECT, Row, Term

_TESTED = ("sqlite", "duckdb", "postgres")
# In these dialects NaN is above every number. Elsewhere it fails comparisons, or does not exist.
_NAN_IS_LARGEST = ("duckdb", "postgres", "redshift", "snowflake", "spark", "spark2", "databricks")
# These would copy a subquery's expressions into every index that uses them, unless it has OFFSET.
_INLINES_SUBQUERIES = ("sqlite", "postgres")
_SOURCE = "t"
_LARGEST_EXACT = 2**53  # A double holds every integer up to this.


def to_sql(
    card: PointsTable, table: str | Sequence[str], dialect: str, keep: Sequence[str], top: int
) -> str:
    """Write the query that `Scorecard.to_sql` describes.

    Its nested steps find each feature's value, its points, the total, the effects and their ranks.
    """
    path, keep = _checked_names(table, "table"), _checked_names(keep, "keep")
    if not 1 <= len(path) <= 3:
        raise ValueError(f"table must be a name, or up to three parts of one; got {table!r}.")
    dialect, terms = _checked_dialect(dialect), card.terms
    outputs = ["points", "flag", *(f"reason_{rank}" for rank in range(1, top + 1))]
    _check_distinct_names(card, keep, outputs, dialect)
    kept = [f"kept_{index}" for index in range(len(keep))]
    values, points, effects, ranks = (
        [f"{prefix}_{index}" for index in range(len(terms))]
        for prefix in ("value", "points", "effect", "rank")
    )

    def step(source: exp.Select, same: Sequence[str], new: Mapping[str, exp.Expr]) -> exp.Select:
        if dialect in _INLINES_SUBQUERIES:
            source = source.offset(0, copy=False)
        return _select(source.subquery(_name(_SOURCE), copy=False), same, new)

    read: dict[str, exp.Expr] = dict(zip(kept, map(_column, keep), strict=True))
    read |= {name: _value(term, card, dialect) for name, term in zip(values, terms, strict=True)}
    parts = dict(zip(("this", "db", "catalog"), map(_name, reversed(path)), strict=False))
    source = exp.Table(**parts, alias=exp.TableAlias(this=_name(_SOURCE)))
    query = _select(source, (), read | {"base": _number(card.base)})
    looked_up = {
        name: _points(term, _column(value), card)
        for name, term, value in zip(points, terms, values, strict=True)
    }
    query = step(query, [*kept, "base"], looked_up)
    query = step(query, [*kept, *points], {"points": _sum(map(_column, ["base", *points]))})

    flags, passes = _decisions(card)
    strengths = {
        effect: _strength(_column(name), typical, card, flags)
        for effect, name, typical in zip(effects, points, typical_points(card), strict=True)
    }
    flag = exp.Case().when(flags.copy(), _number(1)).when(passes, _number(0))
    query = step(query, [*kept, "points"], {"flag": flag, **strengths})
    ranked = {name: _rank(effects, index) for index, name in enumerate(ranks)}
    query = step(query, [*kept, "points", "flag"], ranked)

    final: dict[str, exp.Expr] = dict(zip(keep, map(_column, kept), strict=True))
    final |= {name: _column(name) for name in outputs[:2]}
    final |= {name: _reason(rank, ranks, terms) for rank, name in enumerate(outputs[2:], 1)}
    return step(query, (), final).sql(dialect, pretty=True, copy=False)


def _checked_names(names: str | Sequence[str], argument: str) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) and name for name in listed):
        raise TypeError(
            f"{argument} must hold names, as strings that are not empty; got {names!r}."
        )
    return listed


def _check_distinct_names(
    card: PointsTable, keep: list[str], outputs: list[str], dialect: str
) -> None:
    """Refuse columns of the result, or of the source, whose names differ at most in case."""
    names = [name.lower() for name in (*keep, *outputs)]
    if twice := [name for name in keep if names.count(name.lower()) > 1]:
        raise ValueError(
            f"keep holds {twice[0]!r}, which the result would have twice. Its own columns are "
            f"{outputs}. Leave it out, or rename it in a view."
        )
    columns = [name.lower() for name in card.reader.labels]
    alike = [term.name for term in card.terms if columns.count(term.name.lower()) > 1]
    if alike and dialect != "postgres":
        raise ValueError(
            f"The column {alike[0]!r} differs from another only in case, which most databases "
            "ignore. Rename one of them, and refit."
        )


def _checked_dialect(dialect: str) -> str:
    if not isinstance(dialect, str):
        raise TypeError(f"dialect must be a name, such as one of {_TESTED}; got {dialect!r}.")
    name = "postgres" if dialect.lower() == "postgresql" else dialect.lower()
    if not name or Dialect.get(name) is None:
        raise ValueError(f"SQLGlot knows no dialect {dialect!r}. Those tested are {_TESTED}.")
    if name not in _TESTED:
        warn(
            f"Cards are tested on {', '.join(_TESTED)}, and not on {name}. Compare its results "
            "with total(X) on rows with NULL, NaN, and categories that differ only in case."
        )
    return name


def _select(
    source: exp.Table | exp.Subquery, same: Sequence[str], new: Mapping[str, exp.Expr]
) -> exp.Select:
    named = [exp.Alias(this=value, alias=_name(name)) for name, value in new.items()]
    return exp.Select(expressions=[*map(_column, same), *named]).from_(source, copy=False)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it, and refit.")
    return text


def _text(text: str) -> exp.Literal:
    return exp.Literal.string(_without_nul(text))


def _name(name: str) -> exp.Identifier:
    return exp.Identifier(this=_without_nul(name), quoted=True)


def _column(name: str) -> exp.Column:
    """Refer to a column through its table, or SQLite would read a misspelt name as a string."""
    return exp.Column(this=_name(name), table=_name(_SOURCE))


def _number(number: float) -> exp.Expr:
    """Write a float with an exponent, or some databases would read it as a decimal."""
    text = repr(number)
    return exp.Literal.number(text if isinstance(number, int) or "e" in text else f"{text}e0")


def _sum(parts: Iterable[exp.Expr]) -> exp.Expr:
    return functools.reduce(lambda left, right: exp.Add(this=left, expression=right), parts)


def _as_double(term: Term, card: PointsTable, dialect: str) -> exp.Expr:
    """Cast a column to the doubles that Python compares, with NULL for a missing value."""
    value: exp.Expr = _column(term.name)
    if dialect == "sqlite":  # It casts text that stands for a missing value, such as 'NA', to 0.
        is_no_text = exp.Anonymous(this="TYPEOF", expressions=[value.copy()]).neq(_text("text"))
        reads_as_number = exp.cast(value, "double").eq(value.copy())
        value = exp.Case().when(exp.or_(is_no_text, reads_as_number), value)
    if term.position in card.reader.booleans:  # PostgreSQL casts these only to integers.
        value = exp.cast(value, "int")
    value = exp.cast(value, "double")
    if dialect in _NAN_IS_LARGEST:
        value = exp.Nullif(this=value, expression=exp.cast(_text("NaN"), "double"))
    return value


def _value(term: Term, card: PointsTable, dialect: str) -> exp.Expr:
    """Cast a feature's column to the type in which it is compared."""
    column = _column(term.name)
    every = [name for row in term.rows for name in row.categories or ()]
    if every and all(isinstance(name, str) for name in every):
        return exp.cast(column, "text")
    if every and all(isinstance(name, bool) for name in every):
        return exp.cast(column, "int")
    if any(isinstance(name, str | bool) or not math.isfinite(name) for name in every):
        raise ValueError(
            f"No one type of column holds all the categories of {term.name!r}. Convert them, as "
            "in .cat.rename_categories(str), and refit."
        )
    if any(isinstance(name, int) and abs(name) > _LARGEST_EXACT for name in every):
        return column  # Doubles would confuse long identifiers.
    return _as_double(term, card, dialect)


def _points(term: Term, value: exp.Expr, card: PointsTable) -> exp.Expr:
    if term.is_linear:
        return exp.Mul(this=_number(term.rows[0].points), expression=value)
    listed = [row for row in term.rows if row.categories]
    cases: list[tuple[exp.Expr, Row]]
    cases = [(value.isin(*map(_literal, row.categories or ())), row) for row in listed]
    ranges = [row for row in term.rows if row.kind == "range"]
    cases += [(_is_up_to(row, value), row) for row in ranges]
    if not ranges and (other := term.rows[term.unseen_bin]).kind == "other":
        cases.append((value.is_(exp.null()).not_(), other))
    branches = [exp.If(this=condition, true=_number(row.points)) for condition, row in cases]
    points = exp.Case(ifs=branches, default=_number(term.rows[-1].points))
    # PostgreSQL would add these up as decimals.
    return points if card.pass_mark is not None else exp.cast(points, "double", copy=False)


def _literal(category: Category) -> exp.Expr:
    if isinstance(category, str):
        return _text(category)
    return _number(int(category) if isinstance(category, bool) else category)


def _is_up_to(row: Row, number: exp.Expr) -> exp.Expr:
    """Test whether a range holds a number that no earlier range holds.

    SQL has no literal for infinity, so an infinite end needs another test.
    """
    if row.high == -math.inf:
        return number < _number(-sys.float_info.max)
    if row.high < math.inf:
        return number <= _number(row.high)
    if row.low > -math.inf:
        return number > _number(row.low)
    return number.eq(number.copy())


def _decisions(card: PointsTable) -> tuple[exp.Expr, exp.Expr]:
    """Return the conditions under which a row is flagged and passed. A NULL total meets neither."""
    total = _column("points")
    if card.pass_mark is not None:
        return total < _number(card.pass_mark), total >= _number(card.pass_mark)
    threshold = _number(float(single_threshold(card)))
    return total > threshold, total <= threshold


def _strength(points: exp.Expr, typical: float, card: PointsTable, flags: exp.Expr) -> exp.Expr:
    """Sign a feature's effect so that it is positive if it supports the row's decision."""
    if typical:
        points = exp.paren(exp.Sub(this=points, expression=exp.paren(_number(typical))))
    sign = 1 if card.pass_mark is None else -1
    side = exp.Case().when(flags.copy(), _number(sign)).when(flags.not_(), _number(-sign))
    return exp.Mul(this=side, expression=points)


def _rank(effects: Sequence[str], index: int) -> exp.Expr:
    """Rank an effect, or give NULL if it is no reason. A tie goes to the earlier feature."""
    effect = _column(effects[index])
    ahead: list[exp.Expr] = [_column(name) >= effect for name in effects[:index]]
    ahead += [_column(name) > effect for name in effects[index + 1 :]]
    counted = [exp.Case().when(each, _number(1)).else_(_number(0)) for each in ahead]
    return exp.Case().when(effect > _number(NO_EFFECT), _sum([_number(1), *counted]), copy=False)


def _reason(rank: int, ranks: Sequence[str], terms: Sequence[Term]) -> exp.Expr:
    branches = [
        exp.If(this=_column(name).eq(rank), true=_text(term.name))
        for name, term in zip(ranks, terms, strict=True)
    ]
    return exp.Case(ifs=branches) if branches else exp.cast(exp.null(), "text")
