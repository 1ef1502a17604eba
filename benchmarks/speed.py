"""Time every public call beside what a user would otherwise run.

Each figure is our time over the peer's in the same run. The cases cross the number of rows, arrays
and frames, one thread and two, and data on which tailoring wins or loses. Some calls are also timed
on real frames with categories, in lines of their own. Name calls to run only those, and add --all
to print every case.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import cycle, product
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import scipy.stats
import xgboost
from card_data import _typed, churn, crashes, taxi, third_child
from real_data import _from_r
from scipy.special import expit
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_score
from tables import markdown
from threadpoolctl import threadpool_limits
from timing import ratio

import boostloss as bl


def flights():
    frame = _from_r("nycflights13", "flights").dropna(subset="arr_delay")
    schedule = "month day sched_dep_time sched_arr_time distance carrier origin dest"
    return _typed(frame[schedule.split()], frame.arr_delay > 15)


SIZES = (3_000, 300_000)
REAL = {3_000: (churn, crashes, taxi), 100_000: (flights, third_child)}
LOSS = bl.BetaLoss(6, 14)
ACTIONS = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
CALLS = {}


class Case(NamedTuple):
    rows: int
    threads: int
    host: str
    is_frame: bool
    # Tailoring wins for stumps on one simulation, and loses for default trees on another.
    wins: bool
    real: Callable | None = None  # This loads a real frame, in place of the simulation.

    def data(self, seed=0):
        if self.real:
            X, y = loaded(self.real)
            chosen = np.random.default_rng(seed).permutation(len(y))[: self.rows]
            return X.iloc[chosen], y[chosen]
        X, y = simulated(self.rows, self.wins, seed)
        return pd.DataFrame(X).add_prefix("x") if self.is_frame else X, y

    def estimator(self, rounds=100):
        shape = {"max_depth": 1, "learning_rate": 0.3} if self.wins else {}
        if self.host == "XGBoost":
            shape |= {"n_jobs": self.threads, "enable_categorical": True}
            return xgboost.XGBClassifier(n_estimators=rounds, **shape)
        if self.host == "LightGBM":
            shape |= {"n_jobs": self.threads, "verbose": -1}
            return lightgbm.LGBMClassifier(n_estimators=rounds, **shape)
        shape |= {"thread_count": self.threads, "verbose": 0, "allow_writing_files": False}
        return catboost.CatBoostClassifier(rounds, **shape)

    def forecasts(self):
        X, y = simulated(self.rows, self.wins, 0)
        columns = y, expit(X[:, 0] - 1.0, dtype=float), expit(X[:, :2].sum(axis=1), dtype=float)
        return map(pd.Series, columns) if self.is_frame else columns


@cache
def loaded(load):
    return load()


@cache
def simulated(n_rows, wins, seed):
    generator = np.random.default_rng([seed, 1])
    X = generator.normal(size=(n_rows, 15)).astype(np.float32)
    if wins:
        X[:, :4], y, _ = bl.datasets.make_changing_roles(n_rows, random_state=seed)
        return X, y
    return X, generator.binomial(1, expit(X @ np.linspace(0.8, 0, 15) - 1.5))


def timed(
    name,
    peer,
    *,
    sizes=SIZES,
    hosts=("",),
    threads=(1, 2),
    frames=(False, True),
    wins=(True, False),
    real=False,
):
    """Register a function that takes a case, and returns our call and the peer's."""

    def register(function):
        cases = [Case(*each) for each in product(sizes, threads, hosts, frames, wins)]
        CALLS[function.__name__] = name, peer, function, cases
        if real:
            frames_of_size = [(rows, load) for rows in REAL for load in REAL[rows]]
            cases = [
                Case(rows, n_threads, host, True, stumps, load)
                for (rows, load), n_threads, host, stumps in product(
                    frames_of_size, threads, hosts, wins
                )
            ]
            CALLS[f"real_{function.__name__}"] = f"{name}, real frames", peer, function, cases
        return function

    return register


TWO_HOSTS = ("XGBoost", "LightGBM")
ALL_SIZES = (*SIZES, 1_000_000)


def native_training(case, rounds=100):
    """The host's train function on its own data set, and the same through ours."""
    X, y = case.data()
    shape = {"max_depth": 1, "eta": 0.3} if case.wins else {}
    if case.host == "XGBoost":
        params = shape | {"objective": "binary:logistic", "nthread": case.threads}
        arguments = params, xgboost.QuantileDMatrix(X, y), rounds
        return (
            lambda obj=None, **extra: xgboost.train(params | extra, *arguments[1:], obj=obj),
            partial(bl.xgboost.train, *arguments, loss=LOSS),
            arguments[1],
        )
    params = shape | {"verbose": -1, "num_threads": case.threads}
    # Left to the first training, the binning would be timed as part of ours.
    data = lightgbm.Dataset(X, y, params=params).construct()
    return (
        lambda obj="binary": lightgbm.train(params | {"objective": obj}, data, rounds),
        partial(bl.lightgbm.train, params, data, rounds, loss=LOSS),
        data,
    )


@timed("The one line", "the built-in loss", sizes=ALL_SIZES, hosts=TWO_HOSTS, frames=[False])
def one_line(case):
    train, _, _ = native_training(case)
    return partial(train, bl.objective(LOSS)), train


@timed("The one line", "an objective that does no work", sizes=SIZES[:1], hosts=TWO_HOSTS)
def one_line_overhead(case):
    train, _, _ = native_training(case)
    stored, obj = [], bl.objective(LOSS)
    train(lambda *arguments: stored.append(obj(*arguments)) or stored[-1])
    replay = cycle(stored)
    # With the limits that the one line sets, the same gradients grow the same trees.
    limits = {"reg_lambda": 5, "min_child_weight": 5} if case.host == "XGBoost" else {}
    return partial(train, obj), partial(train, lambda *_: next(replay), **limits)


@timed("The train functions", "the built-in loss", hosts=TWO_HOSTS, frames=[False])
def train_function(case):
    train, ours, _ = native_training(case)
    return ours, train


@timed("CatBoost's train function", "the built-in loss", hosts=["CatBoost"], frames=[False])
def catboost_train_function(case):
    estimator, pool = case.estimator(50), catboost.Pool(*case.data())
    ours = partial(bl.catboost.train, estimator.get_params(), pool, loss=LOSS)
    return ours, partial(estimator.fit, pool)


@timed("`beta_metric`", "scikit-learn's `log_loss`", wins=[True])
def metric(case):
    y, q, _ = case.forecasts()
    ours = bl.metric(LOSS, predictions="margin")
    return partial(ours, y, scipy.special.logit(q)), partial(metrics.log_loss, y, q)


@timed('`loss="auto"`', "one plain fit", sizes=ALL_SIZES, hosts=TWO_HOSTS, real=True)
def auto(case):
    plain, data = case.estimator(), case.data()
    return partial(bl.TailoredClassifier(plain, cutoff=0.3).fit, *data), partial(plain.fit, *data)


@timed('`loss="auto"`', "`TunedThresholdClassifierCV`", hosts=TWO_HOSTS, frames=[True], real=True)
def auto_or_tuned(case):
    plain, data = case.estimator(), case.data()
    scoring = metrics.make_scorer(cost, greater_is_better=False)
    peer = TunedThresholdClassifierCV(plain, scoring=scoring)
    return partial(bl.TailoredClassifier(plain, cutoff=0.3).fit, *data), partial(peer.fit, *data)


@timed(
    "Log-loss with `eval_set`", "the library's `fit`", hosts=TWO_HOSTS, frames=[True], threads=[1]
)
def eval_set(case):
    arguments = {"eval_set": [case.data(seed=1)]}
    arguments |= {"verbose": False} if case.host == "XGBoost" else {}
    ours = bl.TailoredClassifier(case.estimator(), cutoff=0.3, loss=bl.BetaLoss.log_loss())
    return [partial(each.fit, *case.data(), **arguments) for each in (ours, case.estimator())]


@timed("`predict`, with a cost by name", "the library's `predict`", frames=[True], threads=[1])
def named_cost(case):
    X, y = case.data()
    X = X.assign(amount=np.random.default_rng(0).lognormal(2.5, 0.5, len(y)))
    ours = bl.TailoredClassifier(case.estimator(), fp=5, fn="amount", loss=bl.BetaLoss.log_loss())
    return [partial(each.fit(X, y).predict, X) for each in (ours, case.estimator())]


@timed("`predict_proba`", "the library's", sizes=(1, *SIZES), hosts=TWO_HOSTS, real=True)
def predict(case):
    plain, data = case.estimator(), case._replace(rows=SIZES[0]).data()
    ours = bl.TailoredClassifier(plain, cutoff=0.3, loss=LOSS).fit(*data)
    X, _ = case.data()
    return partial(ours.predict_proba, X), partial(plain.fit(*data).predict_proba, X)


@timed("A frozen fit", "`CalibratedClassifierCV`", hosts=TWO_HOSTS, real=True)
def frozen(case):
    old = case._replace(rows=SIZES[0]).data(seed=1)
    model = FrozenEstimator(case.estimator().set_params(scale_pos_weight=5).fit(*old))
    fits = bl.TailoredClassifier(model, cutoff=0.3).fit, CalibratedClassifierCV(model).fit
    return [partial(fit, *case.data()) for fit in fits]


@timed("The linear default", "`LogisticRegression`")
def linear(case):
    fits = bl.TailoredLinearClassifier(cutoff=0.3).fit, LogisticRegression().fit
    return [partial(fit, *case.data()) for fit in fits]


@timed(
    "`load_classifier`, 500 trees",
    "the library's loader",
    sizes=SIZES[:1],
    hosts=(*TWO_HOSTS, "CatBoost"),
    frames=[True],
)
def load(case):
    suffix, read = {
        "XGBoost": (
            "ubj" if case.threads == 2 else "json",
            lambda at: xgboost.Booster(model_file=at),
        ),
        "LightGBM": ("txt", lambda at: lightgbm.Booster(model_file=at)),
        "CatBoost": ("cbm", lambda at: catboost.CatBoost().load_model(at)),
    }[case.host]
    path = f"{FOLDER.name}/model.{suffix}"
    model = bl.TailoredClassifier(case.estimator(500), loss=bl.LogLoss(), cutoff=0.3)
    model.fit(*case.data()).booster_.save_model(path)
    return partial(bl.load_classifier, path), partial(read, path)


@timed("`decide`, with costs by row", "NumPy, unchecked", threads=[1], wins=[True])
def decide(case):
    _, q, other = case.forecasts()
    amount = 100 * other
    return partial(bl.decide, q, fp=5, tp=5, fn=amount), lambda: 5 * q + 5 * (1 - q) < q * amount


@timed("`decide`, with three actions", "NumPy, unchecked", threads=[1], wins=[True])
def actions(case):
    _, q, _ = case.forecasts()

    def by_hand():
        costs = [(1 - q) * negative + q * positive for negative, positive in ACTIONS.values()]
        return np.array(list(ACTIONS))[np.argmin(costs, axis=0)]

    return partial(bl.decide, q, actions=ACTIONS), by_hand


@timed("`compare`", "SciPy's t interval and scikit-learn's rates", threads=[1], wins=[True])
def compare(case):
    y, *forecasts = case.forecasts()

    def by_hand():
        for q in forecasts:
            metrics.precision_recall_fscore_support(y, q > 0.3)
        costs = (np.where(q > 0.3, 3 * (1 - y), 7 * y) for q in forecasts)
        return scipy.stats.ttest_rel(*costs).confidence_interval()

    return partial(bl.compare, y, dict(enumerate(forecasts)), fp=3, fn=7), by_hand


def cost(y, q):
    return np.where(q > 0.3, 3 * (1 - y), 7 * y).mean()


COST = metrics.make_scorer(cost, response_method="predict_proba")


@timed("`scorer`", "`make_scorer`", threads=[1], wins=[True])
def scorer(case):
    arguments = LogisticRegression().fit(*case.data()), *case.data()
    return partial(bl.scorer(fp=3, fn=7), *arguments), partial(COST, *arguments)


@timed("`compare_estimators`", "`cross_val_score`", threads=[1], wins=[True])
def compare_estimators(case):
    models = {c: LogisticRegression(tol=c) for c in (1e-3, 1e-4)}
    return (
        partial(bl.compare_estimators, models, *case.data(), fp=3, fn=7, cv=3),
        lambda: [cross_val_score(m, *case.data(), scoring=COST, cv=3) for m in models.values()],
    )


@timed("`cost_curve`", "`roc_curve`", threads=[1], wins=[True])
def cost_curve(case):
    y, q, _ = case.forecasts()
    return partial(bl.cost_curve, y, q), partial(metrics.roc_curve, y, q)


@timed("`decompose`", "`IsotonicRegression`", threads=[1], wins=[True])
def decompose(case):
    y, q, _ = case.forecasts()
    return partial(bl.decompose, y, q, bl.BrierScore()), partial(
        IsotonicRegression().fit_transform, q, y
    )


def card_data(case):
    """As a lender holds them, with a column of categories."""
    X, y = case.data()
    if case.real:
        return X, y
    return X.assign(x4=pd.Categorical(np.digitize(X.x4, [-1, 0, 0.5, 1]).astype(str))), y


def as_objects(X):
    return X.astype(dict.fromkeys(X.select_dtypes("category"), object))


def peer_card(X):
    from optbinning import BinningProcess, Scorecard

    categorical = list(X.select_dtypes("category"))
    binning = BinningProcess(list(X), categorical_variables=categorical, min_bin_size=0.05)
    return Scorecard(binning, LogisticRegression())


@timed("A card's fit", "optbinning's `Scorecard`", frames=[True], real=True)
def card(case):
    X, y = card_data(case)
    fit = bl.ScorecardClassifier(cutoff=0.3).fit
    return partial(fit, X, y), partial(peer_card(X).fit, as_objects(X), y)


@timed("A card of 60 splits", "one of 15", threads=[1], frames=[True])
def long_card(case):
    cards = (bl.ScorecardClassifier(cutoff=0.3, max_splits=n) for n in (60, 15))
    return [partial(each.fit, *card_data(case)) for each in cards]


def fitted_card(case):
    model = bl.ScorecardClassifier(cutoff=0.3).fit(*card_data(case._replace(rows=30_000)))
    return bl.scorecard(model).scaled(), *card_data(case)


@timed("A card's `total`", "optbinning's `score`", threads=[1], frames=[True])
def total(case):
    points, X, y = fitted_card(case)
    objects = as_objects(X)
    peer = peer_card(X).fit(objects[:30_000], y[:30_000])
    return partial(points.total, X), partial(peer.score, objects)


@timed("A card's `reasons`", "its `total`", threads=[1], frames=[True])
def reasons(case):
    points, X, _ = fitted_card(case)
    return partial(points.reasons, X), partial(points.total, X)


@timed("A card's `validate`", "its `total` and `roc_auc_score`", threads=[1], frames=[True])
def validate(case):
    points, X, y = fitted_card(case)
    return partial(points.validate, X, y), lambda: metrics.roc_auc_score(y, points.total(X))


def measured(function, case):
    with threadpool_limits(case.threads), warnings.catch_warnings(action="ignore"):
        return ratio(*function(case))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", help=", ".join(CALLS))
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--rows", type=int, nargs="*", default=[1, *ALL_SIZES, *REAL])
    options, FOLDER, lines = parser.parse_args(), tempfile.TemporaryDirectory(), []
    for name, peer, function, cases in (CALLS[each] for each in options.calls or CALLS):
        ratios = {}
        for case in (each for each in cases if each.rows in options.rows):
            ratios.setdefault(case.rows, []).append(measured(function, case))
            if options.all:
                print(f"{ratios[case.rows][-1]:6.2f} {function.__name__} {case}", flush=True)
        cells = {
            f"{n:,} row{'s' * (n > 1)}": f"{np.median(r):.2f} ({max(r):.2f})"
            for n, r in ratios.items()
        }
        lines.append({"Call": name, "Over": peer} | cells)
    print("The median over the cases, and the worst case.\n")
    print(markdown(pd.DataFrame(lines).set_index("Call")))
