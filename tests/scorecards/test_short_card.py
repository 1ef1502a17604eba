"""ScorecardClassifier keeps its limits, and learns what an outside fit of the same bins learns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from card_support import LOG_LOSS, X, Y, applicants, fitted, places_by_hand, short_card
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import logistic_regression

from boostloss import BetaLoss, Scorecard, ScorecardClassifier, datasets, scorecard

NEW, NEW_Y = applicants(20_000, seed=1)


def bins(model):
    return scorecard(model).to_frame().query("kind in ('range', 'categories')")


@parametrize_with_checks(
    [ScorecardClassifier(max_splits=3)],
    expected_failed_checks=lambda _: {
        "check_classifiers_classes": "String labels need pos_label, which is never guessed."
    },
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # tiny, separable data with labels 1 and 2
def test_estimator_checks(estimator, check):
    check(estimator)


@settings(max_examples=25)
@given(
    st.integers(1, 25),
    st.integers(1, 6),
    st.sampled_from([0, 0.01, 0.05, 0.2, 0.3]),
    st.sampled_from([None, "uneven", "sparse"]),
    st.sampled_from([LOG_LOSS, BetaLoss(3, 12)]),
    st.sampled_from([-1, 1]),
)
def test_limits_are_hard(max_splits, max_features, floor, weighting, loss, sign):
    rows, y = X[:1200], Y[:1200]
    weight = {"uneven": 1e-4 * rows.age**3, "sparse": 7 * (rows.noise > 0)}.get(weighting)
    limits = {"max_splits": max_splits, "max_features": max_features, "min_bin_share": floor}
    monotone = {"noise": sign, "age": sign, "income": -1}
    model = short_card(loss=loss, monotone=monotone, **limits).fit(rows, y, weight)
    card, lines = scorecard(model), bins(model)
    assert lines.feature.nunique() <= max_features
    assert len(lines) - lines.feature.nunique() <= model.n_splits_ <= max_splits
    weight = np.ones(len(y)) if weight is None else weight.to_numpy()
    places = places_by_hand(card, rows)
    for line in card.to_frame()[1:].itertuples():
        inside = (places[line.feature] == line.Index).to_numpy() * weight
        assert line.share == pytest.approx(inside.sum() / weight.sum())
        if line.Index in lines.index:
            assert line.share >= max(floor - 1e-9, 1e-9)
            assert line.positive_rate == pytest.approx(inside @ y / inside.sum())
    for name, direction in monotone.items():
        assert (np.diff(lines.points[lines.feature == name]) * direction > 0).all()


def test_monotone_is_of_the_positive_class():
    labels = np.where(Y, "bad", "good")
    for pos_label, sign in [("bad", 1), ("good", -1)]:
        model = short_card(pos_label=pos_label, monotone={"used": sign, "age": sign})
        steps = bins(model.fit(X, labels)).groupby("feature").points.diff().dropna()
        lines = bins(model).loc[steps.index]
        assert (steps[lines.feature == "used"] * sign > 0).sum() >= 3
        assert "age" not in set(lines.feature)  # Its true trend is the other way.


def test_ordered_categories_can_be_monotone():
    grades = pd.cut(X.used, 8, labels=list("HGFEDCBA"))
    rows = X.assign(used=grades)
    lines = bins(short_card(monotone={"used": 1}).fit(rows, Y)).query("feature == 'used'")
    assert "".join(lines.categories.sum()) == "HGFEDCBA"
    assert len(lines) > 3
    assert lines.points.is_monotonic_increasing


def test_it_finds_the_true_steps_and_round_edges():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 1000, (20_000, 3)), columns=["a", "b", "noise"])
    y = rng.random(len(rows)) < expit(-1 + 2 * (rows.a > 300) - 1.5 * (rows.b > 750))
    model = ScorecardClassifier(loss=LOG_LOSS, max_splits=2).fit(rows, y)
    lines = bins(model)
    assert list(lines.value) == ["x <= 300", "x > 300", "x <= 750", "x > 750"]
    assert_allclose(lines.points.diff().iloc[[1, 3]], [2, -1.5], atol=0.1)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e9])
def test_edges_have_few_digits_and_print_as_they_are(unit):
    rows = X[["income", "used"]] * unit
    lines = bins(ScorecardClassifier(loss=LOG_LOSS).fit(rows, Y)).query("high < inf")
    assert len(lines) > 5
    assert [float(f"{edge:.3g}") for edge in lines.high] == list(lines.high)
    assert [float(text.split()[-1]) for text in lines.value] == list(lines.high)


@pytest.mark.parametrize("loss", [LOG_LOSS, BetaLoss(2, 6)], ids=str)
def test_points_are_the_joint_optimum_for_their_bins(loss):
    rows, y, _ = datasets.make_changing_roles(15_000, random_state=0)
    rows = pd.DataFrame(rows).rename(columns=str)
    card = scorecard(ScorecardClassifier(loss=loss, max_splits=8).fit(rows, y))
    design = pd.get_dummies(places_by_hand(card, rows).astype(str)).to_numpy(float)
    regression = logistic_regression(0.01, max_iter=500).fit(design, y)
    start = np.append(regression.coef_, regression.intercept_)
    cells, found = np.unique(design, axis=0, return_inverse=True)
    cells, found = np.column_stack([cells, np.ones(len(cells))]), found.ravel()
    sizes = [np.bincount(found, label == y) for label in (0, 1)]

    def total(margin):
        return sum(
            size @ loss(np.full(len(size), k), expit(margin)) for k, size in enumerate(sizes)
        )

    def slope(margin):
        return sum(size * loss.gradient(k, margin) for k, size in enumerate(sizes))

    best = minimize(lambda w: total(cells @ w), start, jac=lambda w: slope(cells @ w) @ cells).fun
    own = np.bincount(found, card.log_odds(rows)) / np.bincount(found)
    assert 0.9999 < total(own) / best < 1.001
    assert loss == LOG_LOSS or total(cells @ start) / best > 1.003


def test_what_training_never_saw_is_neutral():
    card = scorecard(fitted())
    table = card.to_frame().set_index("feature")
    ordinary = X.dropna()[:1]
    for name, value in [
        ("age", np.nan),
        ("used", None),
        ("home", "tent"),
        ("home", "never listed"),
    ]:
        lines = table.loc[name].query("share > 0")
        mean_total = card.total(X.assign(**{c: ordinary[c].item() for c in X if c != name})).mean()
        row = ordinary.assign(**{name: value})
        assert card.total(row) == pytest.approx(mean_total)
        assert fitted().predict_proba(row)[0, 1] == pytest.approx(expit(mean_total))
        assert lines.points.min() < table.loc[name].points.iloc[-1] < lines.points.max()


def test_missing_values_and_special_codes_learn_their_own_points_on_evidence():
    table = scorecard(fitted()).to_frame()
    (special,) = table.query("kind == 'special'").itertuples()
    assert special.share == pytest.approx(np.mean(X.months == -999))
    assert special.share < 0.05
    assert special.points < -0.5
    assert table.query("feature == 'income'").points.iloc[-1] > 0.5
    assert table.query("feature == 'months'").high.min() > 0

    few = X.assign(used=X.used.mask((Y == 0) & (X.index < 12)))
    missing = scorecard(short_card().fit(few, Y)).to_frame().query("feature == 'used'").iloc[-1]
    assert (missing.kind, missing.points, missing.positive_rate) == ("missing", 0, 0)
    assert "neutral" in missing.note


def test_learnt_missing_values_are_apart_from_unseen_categories():
    rows = X.assign(home=X.home.mask((Y == 0) & (X.noise > 1)))
    model = short_card().fit(rows, Y)
    probe = pd.concat([rows[:1]] * 3).assign(home=[None, "tent", "own"])
    missing, unseen, own = scorecard(model).total(probe)
    lines = scorecard(model).to_frame().query("feature == 'home'").set_index("kind")
    assert lines.points["other"] == 0
    assert missing - unseen == pytest.approx(lines.points["missing"])
    assert missing < unseen - 1
    for form in (probe, pl.from_pandas(probe)):
        assert_allclose(model.predict_proba(form)[:, 1], expit([missing, unseen, own]))


def test_rare_categories_share_one_row():
    rows = X.assign(home=np.where(X.noise > 1, X.index.astype(str) + "x", X.home.astype(str)))
    y = np.where(X.noise > 1.5, 1, Y)
    lines = scorecard(short_card().fit(rows, y)).to_frame().query("feature == 'home'")
    (other,) = lines.query("kind == 'other'").itertuples()
    assert set(lines.categories.dropna().sum()) == {"own", "rent", "family", "boat"}
    assert other.share == pytest.approx(np.mean(X.noise > 1))
    assert other.points > 0.3


def test_many_small_categories_can_carry_the_card():
    rng = np.random.default_rng(0)
    branch = rng.integers(400, size=30_000)
    y = rng.random(len(branch)) < np.where(branch % 2, 0.7, 0.3)
    rows = pd.DataFrame({"branch": np.char.add("b", branch.astype(str))})
    assert (
        np.mean(ScorecardClassifier(loss=LOG_LOSS).fit(rows, y).predict(rows) == branch % 2) > 0.99
    )


def test_the_container_does_not_matter():
    expected = fitted().predict_proba(X)
    text = X.astype({"home": object})
    forms = [text, text.convert_dtypes(), pl.from_pandas(text), pl.from_pandas(X)]
    for form in forms:
        assert_allclose(short_card().fit(form, Y).predict_proba(form), expected, atol=1e-9)
        assert_array_equal(fitted().predict_proba(form), expected)
    codes = X.assign(home=X.home.cat.codes).to_numpy()
    for form, listed in [(text.to_numpy(), None), (text.to_numpy().tolist(), None), (codes, [4])]:
        model = short_card(special_codes={3: [-999]}, categorical_features=listed).fit(form, Y)
        assert_allclose(model.predict_proba(form), expected, atol=1e-9)
        assert_allclose(expit(scorecard(model).log_odds(form)), expected[:, 1], atol=1e-9)
        assert_allclose(model.predict_proba(form[:1]), expected[:1], atol=1e-9)


def test_weights_count_at_any_scale_and_as_repeats():
    def card(rows, y, weight=None):
        return scorecard(short_card().fit(rows, y, weight)).total(X)

    repeats = np.random.default_rng(0).choice([0, 2, 3], len(Y))
    expected = card(X.loc[X.index.repeat(repeats)], Y.repeat(repeats))
    assert_allclose(card(X, Y, repeats), expected, atol=1e-9)
    assert_allclose(card(X, Y, repeats * 1e-7), expected, atol=1e-9)
    assert_allclose(card(X, Y, X.used * 1e9), card(X, Y, X.used), atol=1e-9)
    assert_allclose(card(X, Y, [1e-9] + [1] * (len(Y) - 1)), card(X[1:], Y[1:]), atol=1e-3)


def test_costs_by_row_do_not_bend_the_shares():
    fn = np.where(X.age > 75, 400, 3)
    model = short_card(loss="auto", max_splits=8).fit(X, Y, fp=1, fn=fn)
    assert set(model.candidates_["weighting"]) == {"none", "stakes", "row cutoffs"}
    places = places_by_hand(scorecard(model), X)
    for line in bins(model).itertuples():
        assert line.share == pytest.approx(np.mean(places[line.feature] == line.Index))
        assert line.share >= 0.05
    assert_array_equal(model.predict(X, fn=fn), model.predict_proba(X)[:, 1] > 1 / (1 + fn))
    # Trials whose rows start from their own cutoffs must still give log-odds.
    assert max(model.candidates_["cost"]) < 1.2 * min(model.candidates_["cost"])


@pytest.mark.parametrize(
    ("decision", "counted", "aim"),
    [
        ({"budget": 0.1}, [0, 1], 0.1),
        ({"min_recall": 0.8}, [1], 0.8),
        ({"max_fpr": 0.1, "calibrate": True}, [0], 0.1),
        ({"min_recall": 0.8, "confidence": 0.95}, [1], 0.85),
    ],
    ids=str,
)
def test_targets_are_met_on_new_rows_and_the_card_agrees(decision, counted, aim):
    model = short_card(pos_label="bad", **decision).fit(X, np.where(Y, "bad", "good"))
    flagged = model.predict(NEW) == "bad"
    assert flagged[np.isin(NEW_Y, counted)].mean() == pytest.approx(aim, abs=0.04)
    assert_array_equal(scorecard(model).flag(NEW), flagged)
    assert_array_equal(scorecard(model, reference=NEW[:99]).flag(NEW), flagged)
    assert "confidence" in decision or model.report_.price_low < model.report_.price_high


def test_auto_tailors_where_that_pays():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(24_000, 1))
    y = rng.logistic(size=len(rows)) < 2 * rows[:, 0]
    plain, auto = (
        ScorecardClassifier(cutoff=0.25, max_splits=1, loss=loss).fit(rows[:12_000], y[:12_000])
        for loss in (LOG_LOSS, "auto")
    )
    assert auto.report_.tailored
    assert -auto.score(rows[12_000:], y[12_000:]) < -0.98 * plain.score(rows[12_000:], y[12_000:])
    assert not scorecard(auto).scaled().bands(rows[12_000:], y[12_000:]).off.any()
    misaimed = short_card(loss=[BetaLoss(40, 4)], fp=1, fn=4).fit(X, Y)
    assert not misaimed.report_.tailored
    assert_array_equal(misaimed.predict_proba(X), fitted().predict_proba(X))


def test_by_default_it_is_log_loss_without_a_search():
    model = ScorecardClassifier(fp=1, fn=4, special_codes={"months": [-999]}).fit(X, Y)
    assert (model.loss_, model.candidates_) == (LOG_LOSS, {})
    assert scorecard(model).to_json() == scorecard(fitted()).to_json()


def test_the_report_prices_the_limits():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 3))
    crossed = np.where(rows[:, 2] > 0, rows[:, 0] * rows[:, 1] > 0, False)
    report = ScorecardClassifier(fp=10, fn=10, loss=LOG_LOSS, cv=3).fit(rows, crossed).report_
    # No additive model can tell the classes apart in half of the rows. Trees can.
    assert report.unconstrained_cost < 0.5
    assert report.price + report.unconstrained_cost == pytest.approx(2.5, abs=0.4)
    assert 1.5 < report.price_low < report.price < report.price_high
    assert "price of the limits, over unconstrained" in repr(report)
    assert fitted().report_.price is None
    assert "cv=3" in repr(fitted().report_)


def test_it_pickles_and_follows_a_new_cutoff():
    model = pickle.loads(pickle.dumps(fitted()))
    assert_array_equal(model.predict_proba(NEW), fitted().predict_proba(NEW))
    model.cutoff_ = 0.5
    assert_array_equal(scorecard(model).flag(X), model.predict_proba(X)[:, 1] > 0.5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_splits": 0}, "max_splits == 0, must be >= 1"),
        ({"max_splits": 2.5}, "max_splits must be an instance of int"),
        ({"max_features": 0}, "max_features == 0"),
        ({"min_bin_share": 0.6}, "min_bin_share must be a share"),
        ({"min_bin_share": np.nan}, "min_bin_share"),
        ({"min_bin_share": "small"}, "min_bin_share, unless it is 'auto'"),
        ({"min_bin_share": {"agee": 0.1}}, "min_bin_share names 'agee'"),
        ({"monotone": {"agee": 1}}, "monotone names 'agee', which is not a column"),
        ({"monotone": {"age": 2}}, "got 2 for 'age'"),
        ({"monotone": [1, 0]}, "monotone must be a dict"),
        ({"monotone": {"home": 1}}, "'home', whose categories have no order"),
        ({"monotone": {"age": 1, 0: -1}}, "twice"),
        ({"special_codes": {"x": [1]}}, "special_codes names 'x'"),
        ({"special_codes": [np.inf]}, "must be finite"),
        ({"special_codes": ["n/a"]}, "no column has"),
        ({"categorical_features": ["x"]}, "categorical_features names 'x'"),
        ({"cutoff": 0.2, "min_recall": 0.9}, "min_recall"),
    ],
    ids=str,
)
def test_bad_settings_are_named(given, message):
    model = short_card(**given)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        scorecard(model)


def test_bad_rows_are_named():
    for rows, y, message in [
        (X, 0 * Y, "one class"),
        (scipy.sparse.csr_matrix(X[["age"]]), Y, "toarray"),
        (X.assign(age=["old", *X.age[1:]]), Y, "'age' should hold numbers.*row 0 holds 'old'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ScorecardClassifier(loss=LOG_LOSS).fit(rows, y)


def test_rows_that_cannot_be_split_give_only_a_base():
    for rows, y in [(X[:6], [0, 1] * 3), (X[["noise"]] > 2.5, Y)]:
        with pytest.warns(UserWarning, match="only its base.*min_bin_share, or use more rows"):
            assert ScorecardClassifier().fit(rows, y).n_splits_ == 0


def test_a_card_without_splits_says_so():
    with pytest.warns(UserWarning, match="only its base"):
        model = ScorecardClassifier(loss=LOG_LOSS, monotone={"used": -1}).fit(X[["used"]], Y)
    assert_allclose(model.predict_proba(X[["used"]])[:, 1], Y.mean(), atol=1e-4)
    assert scorecard(model).scaled().reasons(X[["used"]]).empty


ODD_NUMBERS = st.one_of(
    st.floats(),
    st.floats(width=32),
    st.sampled_from([0, -0.0, 0.1, 0.3, np.float32(0.1), 1, 1 + 2**-52, 5e-324, 1e308, -1e308]),
)


@given(st.lists(ODD_NUMBERS, min_size=1, max_size=8), st.integers(0, 100))
@pytest.mark.filterwarnings("ignore:No split within")
def test_any_numbers_give_ranges_that_hold_what_they_say(values, seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(len(values), size=300)
    rows = pd.DataFrame({"odd": np.array(values)[kinds], "plain": np.arange(300)})
    y = rng.random(300) < np.where(kinds % 2, 0.8, 0.2)
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS, max_splits=6).fit(rows, y))
    table, places = card.to_frame(), places_by_hand(card, rows)
    for line in table.query("kind == 'range'").itertuples():
        assert line.share == pytest.approx(np.mean(places[line.feature] == line.Index))
        assert line.share >= 0.01 - 1e-9 or line.note
    assert_array_equal(Scorecard.from_json(card.to_json()).total(rows), card.total(rows))


def test_a_cutoff_that_no_row_reaches_still_gives_a_card():
    rows, y, limits = X[:1200], Y[:1200], {"min_bin_share": 0.5, "max_splits": 5}
    assert ScorecardClassifier(loss="auto", **limits).fit(rows, y).n_splits_ == 2
    assert ScorecardClassifier(loss=BetaLoss(40, 4), **limits).fit(rows, y).n_splits_ == 2
