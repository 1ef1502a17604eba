"""How the databases that cards were run on differ. SQLGlot quotes all names and text for them."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from sqlglot import exp

# These are the characters that Python's strip() removes.
_SPACES = [code for code in range(0x3001) if chr(code).isspace()]
_MYSQL_SPACES = "[[:space:]\\\\x1c-\\\\x1f]+"
_DECIMAL = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
# A code such as "1e999" would overflow, which in PostgreSQL stops the query.
_SMALL_DECIMAL = _DECIMAL.replace("[-+]?[0-9]+)?", "[-+]?[0-2]?[0-9]?[0-9])?")


@dataclass(frozen=True)
class Dialect:
    """In the templates, {0} stands for a column of any type, or another expression."""

    key: str  # This is SQLGlot's name for it.
    infinity: str
    exact_text: str  # It compares by characters, whatever the column's collation.
    trimmed: str
    number: str  # It is NULL for NaN, a boolean, and any text that is not a plain number.
    is_converted: str  # Whether the column's type is a number, a boolean or a date, and not text.
    double: str = "DOUBLE"
    text: str = "TEXT"
    greatest: str = "GREATEST"
    # It keeps a step's expressions from being copied into each place that uses them. Without it,
    # DuckDB runs out of memory as it plans a query that sums this one's columns.
    fence: str = "\n  OFFSET 0"

    def name(self, name: str) -> str:
        return exp.Identifier(this=_without_nul(name), quoted=True).sql(self.key)

    def literal(self, value: object) -> str:
        if value in (math.inf, -math.inf):
            return self.infinity if value == math.inf else f"-{self.infinity}"
        if isinstance(value, int | float):
            return number(value + 0)
        return exp.Literal.string(_without_nul(str(value))).sql(self.key)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it, and refit.")
    return text


def case(branches: Iterable[tuple[object, object]], of: str = "", otherwise: object = None) -> str:
    whens = [f"WHEN {when} THEN {then}" for when, then in branches]
    ending = [] if otherwise is None else [f"ELSE {otherwise}"]
    return "\n      ".join([f"CASE {of}".rstrip(), *whens, *ending]) + " END"


def number(value: float) -> str:
    """Write a float with an exponent, or some databases would read it as a decimal."""
    if isinstance(value, int):
        return str(value)
    text = repr(max(-sys.float_info.max, min(float(value), sys.float_info.max)))
    return text if "e" in text else f"{text}e0"


_CHAINED_SPACES = " || ".join(f"CHR({code})" for code in _SPACES)
_SQLITE = Dialect(
    key="sqlite",
    greatest="MAX",
    infinity="9e999",
    fence="\n  LIMIT -1 OFFSET 0",
    exact_text="CAST({0} AS TEXT) COLLATE BINARY",
    trimmed=f"TRIM({{0}}, CHAR({', '.join(map(str, _SPACES))}))",
    number="CASE WHEN TYPEOF({0}) <> 'text' OR CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) END",
    is_converted="TYPEOF({0}) <> 'text'",
)
_DUCKDB = Dialect(
    key="duckdb",
    infinity="CAST('Infinity' AS DOUBLE)",
    exact_text='CAST({0} AS TEXT) COLLATE "binary"',
    trimmed=f"TRIM({{0}}, {_CHAINED_SPACES})",
    number="CASE WHEN TYPEOF({0}) <> 'BOOLEAN' THEN NULLIF(TRY_CAST({0} AS DOUBLE), 'NaN') END",
    is_converted="NOT REGEXP_MATCHES(TYPEOF({0}), '^(VARCHAR|ENUM|UUID)')",
)
_POSTGRES = Dialect(
    key="postgres",
    double="DOUBLE PRECISION",
    infinity="CAST('Infinity' AS FLOAT8)",
    exact_text='CAST({0} AS TEXT) COLLATE "C"',
    trimmed=f"BTRIM({{0}}, {_CHAINED_SPACES})",
    # Only text can be cast from every type. A REAL's text must first become that REAL again.
    number="NULLIF(CASE WHEN PG_TYPEOF({0}) = 'real'::REGTYPE THEN {0}::TEXT::REAL::FLOAT8 "
    f"WHEN PG_TYPEOF({{0}}) = 'float8'::REGTYPE OR {{0}}::TEXT COLLATE \"C\" ~ '{_SMALL_DECIMAL}' "
    "THEN {0}::TEXT::FLOAT8 END, 'NaN')",
    is_converted="PG_TYPEOF({0})::TEXT ~ '^(boolean$|(small|big)int|integer|numeric|real$|double "
    "|date$|time |timestamp )'",
)
_MYSQL = Dialect(
    key="mysql",
    text="CHAR",
    infinity=repr(sys.float_info.max),  # MySQL has none.
    fence="\n  LIMIT 18446744073709551615",
    exact_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin",
    trimmed=f"REGEXP_REPLACE({{0}}, '^{_MYSQL_SPACES}|{_MYSQL_SPACES}$', '')",
    # An ENUM would be cast to its index, and so goes through its text.
    number=f"CASE WHEN REGEXP_LIKE(CONVERT({{0}} USING utf8mb4), '{_DECIMAL}') THEN IF(CHARSET("
    "{0}) = 'binary', CAST({0} AS DOUBLE), CAST(CONVERT({0} USING utf8mb4) AS DOUBLE)) END",
    is_converted="CHARSET({0}) = 'binary'",
)
DIALECTS = {each.key: each for each in (_SQLITE, _DUCKDB, _POSTGRES, _MYSQL)}
