"""How the databases that cards were run on differ. SQLGlot quotes all names and text for them."""

import sys
from dataclasses import dataclass

from sqlglot import exp

# These are the characters that Python's strip() removes.
_SPACES = [code for code in range(0x3001) if chr(code).isspace()]
_MYSQL_SPACES = "[[:space:]\\\\x1c-\\\\x1f]+"
_DECIMAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Dialect:
    """In the templates, {0} stands for a column or another expression."""

    key: str  # This is SQLGlot's name for it.
    double: str
    text: str
    greatest: str
    fence: str  # It keeps a step's expressions from being copied into each place that uses them.
    exact_text: str  # It compares by characters, whatever the column's collation.
    trimmed: str
    # This is for a database that casts any text to a number without an error.
    is_number: str = ""

    def name(self, name: str) -> str:
        return exp.Identifier(this=_without_nul(name), quoted=True).sql(self.key)

    def literal(self, value: object) -> str:
        if isinstance(value, int | float):
            return number(value + 0)
        return exp.Literal.string(_without_nul(str(value))).sql(self.key)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it, and refit.")
    return text


def number(value: float) -> str:
    """Write a float with an exponent, or some databases would read it as a decimal."""
    if isinstance(value, int):
        return str(value)
    text = repr(max(-sys.float_info.max, min(float(value), sys.float_info.max)))
    return text if "e" in text else f"{text}e0"


_CHAINED_SPACES = " || ".join(f"CHR({code})" for code in _SPACES)
DIALECTS = {
    "sqlite": Dialect(
        "sqlite",
        "REAL",
        "TEXT",
        "MAX",
        "\n  LIMIT -1 OFFSET 0",
        "CAST({0} AS TEXT) COLLATE BINARY",
        f"TRIM({{0}}, CHAR({', '.join(map(str, _SPACES))}))",
        is_number="(TYPEOF({0}) <> 'text' OR CAST({0} AS REAL) = {0})",
    ),
    "duckdb": Dialect(
        "duckdb",
        "DOUBLE",
        "TEXT",
        "GREATEST",
        "",
        'CAST({0} AS TEXT) COLLATE "binary"',
        f"TRIM({{0}}, {_CHAINED_SPACES})",
    ),
    "postgres": Dialect(
        "postgres",
        "DOUBLE PRECISION",
        "TEXT",
        "GREATEST",
        "\n  OFFSET 0",
        'CAST({0} AS TEXT) COLLATE "C"',
        f"BTRIM({{0}}, {_CHAINED_SPACES})",
    ),
    "mysql": Dialect(
        "mysql",
        "DOUBLE",
        "CHAR",
        "GREATEST",
        "\n  LIMIT 18446744073709551615",
        "CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin",
        f"REGEXP_REPLACE({{0}}, '^{_MYSQL_SPACES}|{_MYSQL_SPACES}$', '')",
        is_number=f"REGEXP_LIKE(TRIM(CONVERT({{0}} USING utf8mb4)), '{_DECIMAL}')",
    ),
}
