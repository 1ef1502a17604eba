"""Real databases must give the card's points, flags, reasons and counts of unknown values.

PostgreSQL needs psycopg and a connection string in BOOSTLOSS_TEST_POSTGRES. MySQL needs PyMySQL and
BOOSTLOSS_TEST_MYSQL, as in "host=127.0.0.1 port=3306 user=root database=cards".
BOOSTLOSS_TEST_CARDS sets the number of random cards, of which the default four hold every column.
"""

import io
import os
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, points_by_hand, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from xgboost import XGBClassifier

from boostloss import (
    Scorecard,
    ScorecardClassifier,
    TailoredClassifier,
    TailoredLinearClassifier,
    scorecard,
)

pytest.importorskip("sqlglot")
pytestmark = pytest.mark.filterwarnings("ignore:X has missing values or unseen categories")

TYPES = {"float64": "DOUBLE PRECISION", "float32": "FLOAT4", "int64": "BIGINT", "bool": "BOOLEAN"}
TYPES |= {"Int64": "BIGINT", "boolean": "BOOLEAN"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.cursor = connection if dialect == "duckdb" else connection.cursor()

    def load(self, table, rows):
        def quoted(name):
            mark = "`" if self.dialect == "mysql" else '"'
            return mark + name.replace(mark, 2 * mark) + mark

        rows = rows.assign(id=range(len(rows)))
        types = {name: TYPES.get(str(rows[name].dtype), "TEXT") for name in rows}
        for name in rows.select_dtypes("datetime"):
            types[name] = "DATE"
            rows[name] = rows[name].dt.strftime("%Y-%m-%d")
        columns = [f"{quoted(name)} {kind}" for name, kind in types.items()]
        self.cursor.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})")
        values = rows.astype(object)
        # Every second missing number stays NaN, where the database can hold that.
        stays = np.outer(rows.id % 2 == 0, [dtype.kind == "f" for dtype in rows.dtypes])
        values = values.where(values.notna() | (stays & (self.dialect != "mysql")), None)
        mark, name = "?", quoted(table)
        if self.dialect in ("postgres", "mysql"):
            mark, name = "%s", name.replace("%", "%%")
        marks = ", ".join([f"({', '.join([mark] * len(columns))})"] * len(rows))
        self.cursor.execute(
            f"INSERT INTO {name} VALUES {marks}", values.to_numpy().ravel().tolist()
        )

    def scored(self, card, rows, table="applicants", **options):
        self.load(table, rows)
        self.cursor.execute(card.to_sql(table, dialect=self.dialect, keep=["id"], **options))
        names = [column[0] for column in self.cursor.description]
        return pd.DataFrame(list(self.cursor.fetchall()), columns=names).sort_values("id")

    def check(self, card, rows, table="applicants", top=3, stored=None):
        """``stored`` holds the same rows in the form that the database gets."""
        if self.dialect == "mysql":  # It cannot hold an infinite number.
            rows = rows[~rows.isin([-np.inf, np.inf]).any(axis=1)]
        result = self.scored(card, rows if stored is None else stored, table, top=top)
        ranks = range(1, top + 1)
        reasons = [f"reason_{rank}" for rank in ranks]
        assert list(result)[: top + 4] == ["id", "points", "flag", *reasons, "n_unknown"]
        assert_allclose(result["points"], card.total(rows), rtol=1e-13, atol=1e-13)
        assert (result["points"].dtype.kind == "i") == (card.pass_mark is not None)
        assert_array_equal(result["flag"], card.flag(rows))
        given = result[reasons].to_numpy()
        listed = [[*place, name] for place, name in np.ndenumerate(given) if isinstance(name, str)]
        expected = card.reasons(rows, top=top).to_numpy() if top else []
        assert listed == [[row, rank - 1, name] for row, _, rank, name, *_ in expected]
        return result


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mysql"])
def database(request):
    variable = f"BOOSTLOSS_TEST_{request.param.upper()}"
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif request.param == "duckdb":
        connection = pytest.importorskip("duckdb").connect()
    elif not (address := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set.")
    elif request.param == "postgres":
        connection = pytest.importorskip("psycopg").connect(address)
    else:
        settings = dict(each.split("=") for each in address.split())
        connection = pytest.importorskip("pymysql").connect(
            **settings | {"port": int(settings["port"])}
        )
    with closing(connection):
        yield Database(request.param, connection)


def awkward(card, dtype):
    """Numbers on and beside each edge, missing values, infinities and new categories."""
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
def test_the_database_agrees_on_edges_missing_values_and_new_categories(database, kind, dtype):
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
    result = database.scored(card, rows[:2].assign(used=np.nan), "incomplete")
    assert result.drop(columns=["id", "n_unknown"]).isna().all(axis=None)
    assert list(result.n_unknown) == [1, 1]


def test_a_missing_column_is_an_error(database):
    with pytest.raises(Exception, match="age"):
        database.scored(card_of("scaled"), X[:5].drop(columns="age"))


def test_unknown_values_actions_and_each_features_points(database):
    card = scorecard(fitted()).scaled(actions=ACTIONS)
    rows = X[:150].astype({"age": float, "home": object})
    rows.loc[:2, "home"] = ["tent", None, " Own"]
    rows.loc[3] = [np.nan] * 4 + ["tent", 0.0]
    result = database.scored(card, rows, by_feature=True)
    points = points_by_hand(card, rows.replace(" Own", "own"))
    assert_array_equal(result[[f"points_{name}" for name in points]], points)
    unknown = rows[list(points)].isna().sum(axis=1) + (rows.home == "tent")
    assert_array_equal(result.n_unknown, unknown)
    assert_array_equal(result.action, card.decide(rows))
    assert_array_equal(result.flag, card.flag(rows))
    assert set(result.action) == set(ACTIONS)


def test_a_row_of_which_nothing_is_known_does_not_pass(database):
    card = scorecard(short_card(cutoff=0.5).fit(X, Y)).scaled()
    rows = X[:2].astype({"age": float, "home": object})
    rows.loc[0] = np.nan
    result = database.check(card, rows)
    assert result.points[0] > card.pass_mark
    assert result.flag[0] == 1


@pytest.mark.filterwarnings("ignore:Column 'home' has categories that differ only in case")
@pytest.mark.parametrize(
    "homes",
    [
        ["Съешь же ещё этих мягких", "французских булок да выпей чаю", "ΟΔΟΣ", "İzmir ß"],
        ["a", "A", "Köln", "koln"],
    ],
)
def test_case_and_spaces_are_ignored_as_in_python(database, homes):
    rows = pd.DataFrame({"home": np.array(homes, object)[X.home.cat.codes]})
    card = scorecard(
        ScorecardClassifier(loss=LOG_LOSS, bins={"home": [[k] for k in homes]}).fit(rows, Y)
    )
    spell = str, str.upper, str.lower, str.swapcase, "\t{} \N{NO-BREAK SPACE}\n".format
    new = pd.DataFrame({"home": [each(home) for each in spell for home in homes] + ["x"]})
    result = database.check(card, new)
    assert list(result.n_unknown[[0, 1, 2, 3, 6, 14, 18, 20]]) == [0] * 7 + [1]
    assert len(set(result.points)) == 5


def test_booleans_may_be_held_as_text_and_text_as_booleans(database):
    rows = pd.DataFrame({"old": X.age > 50, "busy": (X.used > 0.6).astype(str)})
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS, cutoff=0.2).fit(rows, Y))
    swapped = pd.DataFrame({"old": rows.old.astype(str), "busy": X.used > 0.6})[:50]
    assert_array_equal(card.total(swapped), card.total(rows[:50]))
    assert not database.check(card, rows[:50], stored=swapped).n_unknown.any()
    garbled = database.scored(card, swapped[:3].assign(old=["Y", "", None]), "garbled")
    assert list(garbled.points.isna()) == [True, False, False]


def test_blank_text_and_a_special_code_that_was_not_learnt_are_unknown(database):
    rows = X[["used", "home"]].astype({"home": object})
    rows.loc[:4] = [-999, "refused"]
    rows.loc[X.noise > 1, "home"] = None
    model = ScorecardClassifier(cutoff=0.5, special_codes=[-999, "refused"])
    card = scorecard(model.fit(rows, Y | (X.noise > 2))).scaled()
    new = pd.DataFrame({"used": [-999, 0.5, 0.5, 0.5], "home": ["refused", " ", None, "tent"]})
    result = database.check(card, new)
    assert list(result.n_unknown) == [2, 1, 1, 1]
    assert result.flag[0] == 1
    assert result.points[1] == result.points[2] != result.points[3]


def test_numbers_held_as_text_are_read_or_get_no_decision(database):
    card, rows = card_of("scaled"), X[:40].astype({"age": float})
    text = rows.assign(age=" " + rows.age.astype(str))
    database.check(card, rows, stored=text)
    text.loc[:3, "age"] = ["", "NA", "1,000", "twelve"]
    result = database.scored(card, text, "garbled")
    assert_array_equal(result.points[:2], card.total(text[:2]))
    assert result.loc[2:3, ["points", "flag"]].isna().all(axis=None)
    assert list(result.n_unknown[:3] - rows.income[:3].isna()) == [1, 1, 1]


def test_zeros_are_read_as_in_a_sparse_fit(database):
    rows = (X[["age", "used"]] * (X[["used", "age"]] > [0.4, 40]).to_numpy()).set_axis(
        ["x0", "x1"], axis=1
    )
    stumps = XGBClassifier(max_depth=1, n_estimators=20)
    model = TailoredClassifier(stumps, loss=LOG_LOSS, cutoff=0.2).fit(
        scipy.sparse.csr_matrix(rows), Y
    )
    result = database.check(scorecard(model), rows[:150])
    assert_array_equal(result.flag, model.predict(scipy.sparse.csr_matrix(rows[:150])))
    assert not result.n_unknown.any()


def test_a_wide_card_has_a_query_of_linear_length(database):
    rng, lengths = np.random.default_rng(0), []
    for width in (14, 140):
        rows = pd.DataFrame(rng.normal(size=(600, width))).add_prefix("x")
        card = scorecard(TailoredLinearClassifier(LOG_LOSS, l2=1).fit(rows, Y[:600]))
        lengths.append(len(card.to_sql("step_1", dialect=database.dialect)))
    assert lengths[1] < 11 * lengths[0]
    database.check(card, rows[:5], "step_1", top=2)


def test_the_query_can_be_part_of_another(database):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 10))).add_prefix("x")
    card = scorecard(TailoredLinearClassifier(LOG_LOSS).fit(rows, Y[:300]))
    database.load("applicants", rows)
    query = card.to_sql("applicants", dialect=database.dialect)
    database.cursor.execute(f"SELECT SUM(flag), COUNT(reason_3) FROM ({query}) AS scored")
    expected = [card.flag(rows).sum(), (card.reasons(rows)["rank"] == 3).sum()]
    assert list(map(int, database.cursor.fetchone())) == expected


def test_what_cannot_be_written_is_named():
    card = card_of("scaled")
    for options, message in [
        ({"dialect": "no such"}, "knows no dialect"),
        ({"dialect": "oracle"}, "run on a real database"),
        ({"keep": ["Points"]}, "twice"),
        ({"keep": ["n_unknown"]}, "twice"),
        ({"keep": [1]}, "keep must hold names"),
        ({"top": -1}, "top"),
        ({"keep": ["a\0"]}, "NUL"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            card.to_sql("applicants", **options)
    with pytest.raises(ValueError, match="costs differ by row"):
        scorecard(short_card().fit(X, Y, fp=1, fn=X.age)).to_sql("applicants")
    assert 'FROM "risk"."applicants"' in card.to_sql(("risk", "applicants"), dialect="PostgreSQL")


def numbers(*others):
    return [*map(str, range(1, 400, 7)), "12.5", "1e2", "0.1", *others * 8]


# Each kind of column has the cells of training, and further ones that only later files have.
CELLS = {
    "yes or no": (["yes", "no"], ["YES", "No", ""]),
    "yes or blank": (["yes", "no", ""], ["maybe", "NA"]),
    "true or false": (["true", "false", ""], ["TRUE", "False"]),
    "sex": (["M", "F"], ["f", "X", ""]),
    "grade": (list("ABFT"), ["t", "Z"]),
    "dependants": (["0", "1", "2", "4+", ""], ["3", "2.0", "02", "-1"]),
    "branch": (["007", "010", "120", "3"], ["7", "0120", "55", ""]),
    "rate": (["1.50", "2.25", "10", "none given"], ["1.5", "1e1", "N/A"]),
    "region": (["NA", "EU", "None", "Asia"], ["null", " eu ", "#N/A", "", "Mars"]),
    "cohort": (["2023-01-01", "2023-07-01", "2024-01-01"], ["", "2023-01-01"]),
    "amount": (numbers("", "NA"), ["-3", "nan", "NULL", "1000.25", " 8"]),
    "logarithm": (numbers("-inf"), ["inf", "-Infinity", ""]),
    "bureau": (numbers("NOHIT", "F", "-999"), ["nohit ", "-999.0", ""]),
}


def random_file(kinds, size, rng, *, is_later):
    cells = {kind: CELLS[kind][0] + CELLS[kind][1] * 2 * is_later for kind in kinds}
    return pd.DataFrame({kind: rng.choice(each, size) for kind, each in cells.items()})


def readings(cells, folder):
    """The frames that each reader makes of these cells' CSV, with the types that it infers."""
    path = folder / "rows.csv"
    cells.assign(key=range(len(cells))).to_csv(path, index=False)
    with closing(pytest.importorskip("duckdb").connect(config={"threads": 1})) as duck:
        # DuckDB takes a lone "inf" for a date, which it cannot put in a frame.
        types = {name: "DOUBLE" for name in cells if name == "logarithm"}
        sniffed = duck.read_csv(str(path), header=True, **{"dtype": types} if types else {}).df()
    frames = pd.read_csv(path), pl.read_csv(path, infer_schema_length=None), sniffed
    return [frame[list(cells)] for frame in frames]


@cache
def random_card(seed):
    rng = np.random.default_rng(seed)
    kinds = [list(CELLS)[(4 * seed + k) % len(CELLS)] for k in range(4)]
    cells = random_file(kinds, 1500, rng, is_later=False)
    effects = (
        cells[k].map(dict(zip(CELLS[k][0], np.linspace(-1, 1, len(CELLS[k][0])), strict=True)))
        for k in kinds
    )
    y = rng.random(len(cells)) < expit(sum(effects) - 1)
    text = cells.to_csv(index=False)
    rows = (
        pl.read_csv(text.encode(), infer_schema_length=None)
        if seed % 2
        else pd.read_csv(io.StringIO(text))
    )
    codes = {"bureau": ["NOHIT", "F", -999]} if "bureau" in kinds else None
    card = scorecard(ScorecardClassifier(special_codes=codes, max_splits=30).fit(rows, y))
    assert list(card.bins) == kinds
    return Scorecard.from_json(card.scaled(actions=ACTIONS).to_json())


def answers(card, rows):
    """Each row's total, action and first two reasons."""
    reasons = [[None, None] for _ in range(len(rows))]
    for each in card.reasons(rows, top=2).itertuples():
        reasons[each.row][each.rank - 1] = each.feature
    return [
        (*pair, *two)
        for *pair, two in zip(card.total(rows), card.decide(rows), reasons, strict=True)
    ]


def answers_in_sql(database, card, table):
    database.cursor.execute(card.to_sql(table, dialect=database.dialect, keep=["id"], top=2))
    found = sorted(database.cursor.fetchall())
    return [(points, action, first, second) for _, points, _, first, second, _, action in found]


def chunks_of(seed):
    """A later file: whole, and in parts so alike that a reader infers other types for them."""
    rng = np.random.default_rng(seed)
    cells = random_file(list(random_card(seed).bins), 60, rng, is_later=True)
    yield cells
    for kind in cells:
        is_plain = ~cells[kind].str.contains(r"[a-eg-mo-su-z+/#]|NA|None", case=False)
        yield cells[is_plain | cells[kind].str.lower().isin(["yes", "no", "true", "false"])][:9]
    yield cells[:1]
    yield cells[:2].assign(**{rng.choice(list(cells)): ""})


SEEDS = range(int(os.environ.get("BOOSTLOSS_TEST_CARDS", 4)))


@pytest.mark.filterwarnings("ignore:The scale is off")
@pytest.mark.parametrize("seed", SEEDS)
def test_one_csv_gets_one_answer_from_every_reader_and_in_any_chunk(seed, tmp_path):
    card = random_card(seed)
    for cells in filter(len, chunks_of(seed)):
        expected = answers(card, cells)
        assert expected[-1] == answers(card, cells[-1:])[0]
        for rows in readings(cells, tmp_path):
            assert answers(card, rows) == expected


@pytest.mark.filterwarnings("ignore:The scale is off")
@pytest.mark.parametrize("seed", SEEDS)
def test_one_csv_gets_one_answer_from_every_database(database, seed, tmp_path):
    card = random_card(seed)
    for number, cells in enumerate(filter(len, chunks_of(seed))):
        by_pandas, _, by_duckdb = readings(cells, tmp_path)
        # Only PostgreSQL has true booleans and dates to hold what DuckDB would infer.
        for form, rows in enumerate(
            [cells, by_duckdb if database.dialect == "postgres" else by_pandas]
        ):
            if database.dialect == "mysql" and np.isinf(rows.select_dtypes(float)).any(axis=None):
                continue  # It cannot hold an infinite number.
            database.load(table := f"rows_{number}_{form}", rows)
            assert answers_in_sql(database, card, table) == answers(card, cells)
        if database.dialect == "duckdb":
            file = f"SELECT key AS id, * FROM read_csv('{tmp_path / 'rows.csv'}', header = true)"
            database.cursor.execute(f"CREATE OR REPLACE TABLE sniffed AS {file}")
            assert answers_in_sql(database, card, "sniffed") == answers(card, cells)


@pytest.mark.parametrize(
    ("names", "converted"),
    [
        (["1", "01", "a"], 1),
        (["no", "F", "a"], False),
        (["yes", "a", "b"], 1),
        ([str(2**60 + 1), str(2**60 + 2), "a"], float(2**60)),
        (["31/01/2024", "01/02/2024", "a"], pd.Timestamp("2024-02-01")),
    ],
)
def test_a_category_that_a_reader_has_lost_gets_no_points(database, names, converted):
    rows = pd.DataFrame({"code": np.array(names, object)[X.home.cat.codes % 3]})
    card = scorecard(ScorecardClassifier(bins={"code": [[name] for name in names]}).fit(rows, Y))
    assert database.check(card, pd.DataFrame({"code": names})).points.nunique() == 3
    lost = pd.DataFrame({"code": [converted]})
    with pytest.raises(ValueError, match="Read the column as text"):
        card.total(lost)
    if database.dialect != "sqlite" or "/" not in names[0]:  # SQLite has no type for dates.
        assert database.scored(card, lost, "lost").points.isna().all()
