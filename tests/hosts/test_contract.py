"""What the train function of every host promises."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from host_adapters import HOSTS, LOSS, WEIGHT, X, Y, built_in, train
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_classification
from support import logistic_data, run_python, window

from boostloss import BetaLoss, CostLoss, LogLoss, ProperLoss, to_probability_model, training_record
from boostloss.datasets import make_changing_roles


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request):
    return request.param


def test_log_loss_gives_the_built_in_model_at_low_prevalence(host):
    X, y, weight = logistic_data(20_000, intercept=-6.2)
    assert 0.005 < y.mean() < 0.015
    own = train(host, data=host.data(X, y, weight), rounds=30, loss=BetaLoss(0, 0))
    expected = built_in(host, {}, host.data(X, y, weight), 30)
    assert type(own) is type(expected)
    assert_allclose(host.predict(own, X), host.predict(expected, X), atol=1e-5)


def test_starts_at_the_cutoff_and_a_wide_loss_at_the_weighted_base_rate(host):
    for loss, start in [
        (BetaLoss(2, 18), 0.1),
        (BetaLoss(0.1, 0.1), np.average(Y, weights=WEIGHT)),
    ]:
        model = train(host, {"learning_rate": 2e-7}, rounds=1, loss=loss)
        assert_allclose(host.predict(model), start, atol=1e-5)


def test_a_users_own_start_replaces_the_intercept(host):
    start = X[:, 0] - 1
    own = train(host, data=host.data(start=start), loss=BetaLoss(0, 0))
    expected = built_in(host, {}, host.data(start=start))
    assert_allclose(host.predict(own), host.predict(expected), atol=1e-5)


def test_categorical_features(host):
    frame = pd.DataFrame({"kind": pd.Categorical(np.where(Y, "b", "a"), ["c", "b", "a"])})
    model = pickle.loads(pickle.dumps(train(host, data=host.data(frame), rounds=30)))
    assert_array_equal(host.predict(model, frame) > 0.3, Y)


def test_early_stopping_finds_the_minimum(host):
    options, history = host.evaluated(host.data(*logistic_data(seed=1)), patience=10)
    model = train(host, rounds=500, **options)
    (losses,) = history["test"].values()
    assert host.rounds(model) - 1 == np.argmin(losses) == len(losses) - 11


@pytest.mark.parametrize("from_file", [False, True])
def test_continuing_is_the_same_as_not_stopping(host, from_file, tmp_path):
    first = train(host, rounds=4)
    before = host.predict(first)
    first.save_model(str(tmp_path / host.file))
    previous = {host.previous: tmp_path / host.file if from_file else first}
    assert_allclose(
        host.predict(train(host, rounds=6, **previous)), host.predict(train(host)), atol=1e-6
    )
    assert_array_equal(host.predict(first), before)


def test_leaves_params_and_data_as_they_were(host):
    params, data = host.params | {"reg_lambda": 2}, host.data()
    original = copy.deepcopy(params)
    first = host.helper.train(params, data, 3, loss=LOSS)
    host.helper.train(params, data, 3, loss=LOSS, **{host.previous: first})
    getattr(host.helper, "cv", host.helper.train)(params, data, 3, loss=LOSS)
    assert params == original
    used, fresh = (built_in(host, params, each) for each in (data, host.data()))
    assert_array_equal(host.predict(used), host.predict(fresh))


def test_saved_model_needs_no_boostloss(host, tmp_path):
    model, path = train(host), tmp_path / host.file
    model.save_model(str(path))
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    np.save(tmp_path / "X.npy", X[:20])
    printed = run_python(
        f"import sys; sys.modules['boostloss'] = None; import numpy, pickle, {host.name} as host\n"
        "X = numpy.load('X.npy')\n"
        "pickle.load(open('model.pickle', 'rb')).save_model('again.' + sys.argv[1])\n"
        f"print([{host.loader}.tolist() for path in (sys.argv[1], 'again.' + sys.argv[1])])",
        host.file,
        cwd=tmp_path,
    )
    assert_array_equal(json.loads(printed.splitlines()[-1]), [host.predict(model, X[:20])] * 2)


def test_contributions_add_up(host):
    model = train(host)
    assert_allclose(expit(host.contributions(model).sum(axis=1)), host.predict(model), atol=1e-5)


@pytest.mark.parametrize(
    "loss", [BetaLoss.from_cutoff(0.2, match="mode"), 2 * LOSS + BetaLoss(1, 3)]
)
def test_the_loss_is_read_back_after_saving_twice(host, loss, tmp_path):
    model = train(host, loss=loss, blend=0.1)
    for _ in range(2):
        model.save_model(str(tmp_path / host.file))
        model = host.load(tmp_path / host.file)
    record = training_record(model)
    assert (record.loss, record.cutoff, record.blend) == (loss, loss.cutoff, 0.1)
    assert record.loss.cutoff == loss.cutoff
    assert training_record(built_in(host, {}, host.data())) is None


def test_a_functions_name_stays_text_in_the_model(host, tmp_path):
    def omega(t):
        return window(t)

    omega.__name__ = 'a: ]\nend of parameters\n"\\1 é'
    model = train(host, loss=ProperLoss(omega))
    model.save_model(str(tmp_path / host.file))
    loaded = host.load(tmp_path / host.file)
    assert training_record(loaded).description == f"ProperLoss({omega.__name__})"
    assert training_record(loaded).loss is None
    assert_array_equal(host.predict(loaded), host.predict(model))


@pytest.mark.parametrize("params", [{}, {"objective": "binary:logistic"}, {"base_score": -1.0}])
def test_converting_a_bare_booster(host, params):
    bare = host.bare(params)
    margin = host.predict(bare, margin=True)
    converted = to_probability_model(bare, loss=LOSS)
    assert_allclose(host.predict(converted), expit(margin), atol=1e-6)
    assert_array_equal(host.predict(bare, margin=True), margin)
    assert training_record(to_probability_model(converted)).loss == LOSS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": 0 * Y}, "only one class"),
        ({"weight": WEIGHT * Y}, "only one class"),
        ({"y": 2 * Y - 1}, "labels"),
        ({"y": np.where(Y, 1, np.nan)}, "(?i)label"),
        ({"weight": 0 * WEIGHT}, "zero|is 0"),
        ({"weight": WEIGHT - 1}, "(?i)weight"),
        ({"weight": np.where(Y, 1, np.nan)}, "(?i)weight"),
    ],
)
def test_bad_data(host, changes, message):
    for function in {host.helper.train, getattr(host.helper, "cv", host.helper.train)}:
        with pytest.raises(
            (ValueError, getattr(host.host, "CatBoostError", ValueError)), match=message
        ):
            function(host.params, host.data(**changes), 2, loss=LOSS)


def test_log_loss_by_its_conventional_name(host):
    models = [train(host, loss=loss) for loss in (LogLoss(), BetaLoss(0, 0))]
    assert_array_equal(*map(host.predict, models))


def test_converges_to_the_weighted_rate(host):
    X = np.repeat([[0.0], [1.0]], 500, axis=0)
    y = np.concatenate([np.arange(500) < 300, np.arange(500) < 350]).astype(int)
    model = train(host, {"learning_rate": 0.5}, host.data(X, y, np.where(y, 1.0, 5.0)), 80)
    assert_allclose(host.predict(model, X[[0, -1]]), [300 / 1300, 350 / 1100], atol=2e-3)


def test_monotone_constraints_hold(host):
    y = (np.abs(X[:, 0]) > 0.5) & (Y == 1)
    line = np.column_stack([np.linspace(-3, 3, 50), np.zeros((50, 4))])
    free, rising = (
        np.diff(host.predict(train(host, params, host.data(y=y * 1), 30), line)).min()
        for params in ({}, dict([host.rising]))
    )
    assert free < -1e-3
    assert rising >= 0


def test_tailored_stumps_remove_most_of_the_excess_cost(host):
    X, y, _ = make_changing_roles(20_000, random_state=0)
    X_test, _, truth = make_changing_roles(20_000, random_state=1)
    params = {"depth" if host.name == "catboost" else "max_depth": 1, "learning_rate": 1.0}
    excess = []
    for loss in (BetaLoss(0, 0), LOSS):
        model = train(host, params, host.data(X, y, None), 150, loss)
        costs = CostLoss(0.3)(truth, host.predict(model, X_test)) - CostLoss(0.3)(truth, truth)
        excess.append(costs.mean())
    assert excess[1] < 0.5 * excess[0]


@pytest.mark.parametrize(
    ("cutoff", "rate", "patience"), [(0.01, 0.1, 1), (0.03, 0.03, 10), (0.98, 0.3, 3)]
)
def test_early_stopping_does_not_end_before_learning_begins(host, cutoff, rate, patience):
    X, y = make_classification(3000, 8, n_informative=4, class_sep=2, flip_y=0, random_state=0)
    options, _ = host.evaluated(host.data(X[2000:], y[2000:], None), patience=patience)
    params = {"learning_rate": rate, "depth" if host.name == "catboost" else "max_depth": 3}
    data, loss = host.data(X[:2000], y[:2000], None), BetaLoss.from_cutoff(cutoff)
    model = train(host, params, data, 600, loss, **options)
    if host.name == "xgboost":
        model = model[: model.best_iteration + 1]
    cost = CostLoss(cutoff)(y[:2000], host.predict(model, X[:2000])).mean()
    assert cost < 0.8 * min(cutoff, 1 - cutoff) / 2  # Flagging all, or none, costs that much.


def test_early_stopping_still_ends_on_noise(host):
    noise = np.random.default_rng(0).binomial(1, 0.3, (2, len(Y)))
    options, history = host.evaluated(host.data(y=noise[1]), patience=5)
    model = train(host, data=host.data(y=noise[0]), rounds=300, **options)
    (losses,) = history["test"].values()
    assert host.rounds(model) == np.argmin(losses) + 1
    assert len(losses) < 60
