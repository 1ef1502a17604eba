"""Real databases must give the card's points, flags and reasons.

PostgreSQL is tested if BOOSTLOSS_TEST_POSTGRES holds a connection string, and needs psycopg.
"""

import os
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
from card_support import LOG_LOSS, X, Y, applicants, fitted, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from xgboost import XGBClassifier

from boostloss import ScorecardClassifier, TailoredLinearClassifier, scorecard

pytest.importorskip("sqlglot")
pytestmark = pytest.mark.filterwarnings("ignore:X has missing values or unseen categories")

TYPES = {"float64": "DOUBLE PRECISION", "float32": "REAL", "int64": "BIGINT", "bool": "BOOLEAN"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, table, rows):
        def quoted(name):
            return '"' + name.replace('"', '""') + '"'

        rows = rows.assign(id=range(len(rows)))
        columns = [f"{quoted(name)} {TYPES.get(str(rows[name].dtype), 'TEXT')}" for name in rows]
        self.connection.execute(f"CREATE TEMP TABLE {quoted(table)} ({', '.join(columns)})")
        values = rows.astype(object)
        # Every second blank number stays NaN, where the database can hold that.
        stays = np.outer(rows.id % 2 == 0, [dtype.kind == "f" for dtype in rows.dtypes])
        values = values.where(values.notna() | stays, None)
        mark, name = "?", quoted(table)
        if self.dialect == "postgres":
            mark, name = "%s", name.replace("%", "%%")
        marks = ", ".join([f"({', '.join([mark] * len(columns))})"] * len(rows))
        self.connection.execute(
            f"INSERT INTO {name} VALUES {marks}", values.to_numpy().ravel().tolist()
        )

    def run(self, query):
        cursor = self.connection.execute(query)
        names = [column[0] for column in cursor.description]
        return pd.DataFrame(cursor.fetchall(), columns=names).sort_values("id")

    def check(self, card, rows, table="applicants", top=3):
        self.load(table, rows)
        result = self.run(card.to_sql(table, dialect=self.dialect, keep=["id"], top=top))
        ranks = range(1, top + 1)
        assert list(result) == ["id", "points", "flag", *(f"reason_{rank}" for rank in ranks)]
        assert_allclose(result["points"], card.total(rows), rtol=1e-13, atol=1e-13)
        assert (result["points"].dtype.kind == "i") == (card.pass_mark is not None)
        assert_array_equal(result["flag"], card.flag(rows))
        given = result.set_index("id").filter(like="reason").set_axis(ranks, axis=1)
        listed = [[*place, name] for place, name in np.ndenumerate(given) if isinstance(name, str)]
        reasons = card.reasons(rows, top=max(top, 1)).query("rank <= @top")
        assert listed == [[row, rank - 1, name] for row, _, rank, name, *_ in reasons.to_numpy()]


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif request.param == "duckdb":
        connection = pytest.importorskip("duckdb").connect()
    elif address := os.environ.get("BOOSTLOSS_TEST_POSTGRES"):
        connection = pytest.importorskip("psycopg").connect(address)
    else:
        pytest.skip("BOOSTLOSS_TEST_POSTGRES is not set.")
    with closing(connection):
        yield Database(request.param, connection)


def awkward(card, dtype):
    """Each number on each edge and beside it, blanks, infinities and categories that are new."""
    rows = applicants(260, seed=2)[0].astype({"age": float, "home": object})
    rows.loc[:7, "home"] = [None, "tent", "OWN", "own ", "", "never listed", None, "NaN"]
    for name in rows.columns.drop("home"):
        edges = card.to_frame().query("feature == @name").high.dropna().to_numpy(dtype)
        near = [np.nextafter(edges, dtype(side)) for side in (-np.inf, np.inf)]
        values = np.concatenate([edges, *near, [np.nan, np.nan, -np.inf, 0, -999]])
        values = values[(np.abs(values) > 1e-30) | ~(np.abs(values) > 0)]  # No subnormal numbers.
        rows.loc[: len(values) - 1, name] = values
        rows[name] = rows[name].astype(dtype)
    return rows


@cache
def card_of(kind):
    if kind in ("scaled", "log-odds"):
        return scorecard(fitted()).scaled() if kind == "scaled" else scorecard(fitted())
    settings = {"max_depth": 1, "n_estimators": 30, "learning_rate": 0.5}
    if kind == "xgboost":
        model = XGBClassifier(enable_categorical=True, missing=-999, **settings)
        return scorecard(model.fit(X, Y), reference=X, y=Y).scaled()
    return scorecard(LGBMClassifier(verbose=-1, n_jobs=1, **settings).fit(X, Y))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["scaled", "log-odds", "xgboost", "lightgbm"])
def test_the_database_agrees_on_edges_blanks_and_new_categories(database, kind, dtype):
    database.check(card_of(kind), awkward(card_of(kind), dtype))


def test_names_and_categories_stay_text(database):
    names = ['say "age"; --', "o'income\\", "utilisé à %s 100%", "points", "t", "two\nlines"]
    homes = ["O'Brien'); DROP TABLE x; --", "back\\slash\\", 'Zürich "ü"\n?', "%_/*", "NULL"]
    rows = X.assign(home=X.home.cat.rename_categories(homes)).set_axis(names, axis=1)
    rows["two\nlines"] = rows.pop("points") + rows["two\nlines"]
    rows["points"] = Y + 3 * X.noise
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS, cutoff=0.2, cv=2).fit(rows, Y)).scaled()
    assert set(card.to_frame().feature) > set(names)
    database.check(card, rows[:150], table='a "table"; DROP.x', top=8)


def test_booleans_integers_and_numbers_as_categories(database):
    rows = pd.DataFrame({"old": X.age > 50, "home": X.home.cat.codes.astype("int64") + 2**60})
    rows["share"] = (X.used * 4).round() / 10
    rows["short"] = X.months < 50
    listed = ["home", "share", "short"]
    model = ScorecardClassifier(loss=LOG_LOSS, cutoff=0.2, categorical_features=listed)
    card = scorecard(model.fit(rows, Y)).scaled()
    assert card.to_frame().feature.nunique() == 5
    rows.loc[:1, ["home", "share"]] = rows.loc[:1, ["home", "share"]].assign(home=7, share=np.nan)
    database.check(card, rows[:100])


def test_a_linear_card_and_no_reasons(database):
    rows = X[["age", "used"]]
    card = scorecard(TailoredLinearClassifier(LOG_LOSS, cutoff=0.2).fit(rows, Y))
    database.check(card, rows[:100])
    database.check(card, rows[:100], "other", top=0)
    database.load("blank", rows[:2].assign(used=np.nan))
    result = database.run(card.to_sql("blank", dialect=database.dialect, keep=["id"]))
    assert result.drop(columns="id").isna().all(axis=None)


def test_a_missing_column_is_an_error(database):
    database.load("applicants", X[:5].drop(columns="age"))
    with pytest.raises(Exception, match="age"):
        database.run(card_of("scaled").to_sql("applicants", dialect=database.dialect))


def test_sqlite_reads_numbers_that_were_imported_as_text():
    card, rows = card_of("scaled"), X[:100].astype({"age": float})
    rows.loc[:2, "age"] = np.nan
    text = rows.astype(object).map(str)
    text.loc[:1, "age"] = ["", "NA"]
    with closing(sqlite3.connect(":memory:")) as connection:
        database = Database("sqlite", connection)
        database.load("applicants", text)
        result = database.run(card.to_sql(("temp", "applicants"), keep="id"))
    assert_array_equal(result.points, card.total(rows))


def test_what_cannot_be_written_is_named():
    card = card_of("scaled")
    for options, message in [
        ({"dialect": "no such"}, "knows no dialect"),
        ({"keep": ["Points"]}, "twice"),
        ({"keep": [1]}, "keep must hold names"),
        ({"top": -1}, "top"),
        ({"keep": ["a\0"]}, "NUL"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            card.to_sql("applicants", **options)
    with pytest.raises(ValueError, match="costs differ by row"):
        scorecard(short_card().fit(X, Y, fp=1, fn=X.age)).to_sql("applicants")
    with pytest.warns(UserWarning, match="not on mysql"):
        assert "`applicants`" in card.to_sql("applicants", dialect="mysql")
