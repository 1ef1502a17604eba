"""Speed and memory, as ratios within one run. Name sections to run only those."""

import subprocess
import sys
import tracemalloc
from functools import partial
from importlib.util import find_spec

import lightgbm
import numpy as np
import xgboost
from scipy.special import beta, betainc, expit
from timing import median_seconds, seconds, show

import boostloss
from boostloss import BetaLoss, ProperLoss, beta_metric, beta_objective, objective

ROWS, ROUNDS = 1_000_000, 40
NEARLY_FLAT = BetaLoss(3e-4, 7e-4)  # grows the same trees as log-loss


def forecasts(size, dtype=np.float32):
    generator = np.random.default_rng(0)
    margin = generator.normal(-1, 1.5, size)
    return generator.binomial(1, expit(margin)).astype(np.float32), margin.astype(dtype)


def table():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((ROWS, 20), np.float32)
    return X, generator.binomial(1, expit(X @ np.linspace(-0.5, 0.5, 20) + X[:, 0] * X[:, 1] - 1))


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def plain_numpy(y, margin, a, b):
    q = expit(margin.astype(np.float64))
    tilt = q**a * (1 - q) ** b
    return (q - y) * tilt, tilt * q * (1 - q)


def start_up():
    def python(code):
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    imports = {"base": "import numpy, scipy.special", "ours": "import boostloss"}
    time = median_seconds({name: python(code) for name, code in imports.items()}, 9)
    show("import boostloss / import numpy, scipy.special", time["ours"] / time["base"])
    first_call = seconds(lambda: beta_objective(6, 14)([0, 1], [0.0, 0.0]))
    show("first call, with importing Numba and compiling, seconds", first_call, "< 3")


def peer_objectives(y, margin):
    peers = {}
    if find_spec("imxgboost"):
        from imxgboost.focal_loss import Focal_Binary_Loss

        focal = Focal_Binary_Loss(gamma_indct=2.0).focal_binary_object
        peers["imbalance-xgboost"] = partial(focal, margin, xgboost.DMatrix(y[:, None], y))
    if find_spec("empulse"):
        from empulse.models.boosting._backends import cy_boost_grad_hess

        costs = np.where(y, -0.7, 0.3)
        peers["empulse"] = partial(cy_boost_grad_hess, y, margin, grad_const=costs)
    return peers


def objectives():
    for dtype, (a, b) in [
        (np.float32, (6.5, 14.5)),
        (np.float64, (6.5, 14.5)),
        (np.float64, (300, 700)),
    ]:
        y, margin = forecasts(ROWS, dtype)
        contenders = {
            "ours": partial(beta_objective(a, b), y, margin),
            "one": partial(beta_objective(a, b, n_threads=1), y, margin),
            "full": partial(beta_objective(a, b, blend=0.05), y, margin, np.full_like(y, 2)),
            "NumPy": partial(plain_numpy, y, margin, a, b),
        }
        peers = peer_objectives(y, margin) if dtype is np.float32 else {}
        time, case = median_seconds(contenders | peers, 9, 5), f"Beta({a},{b}), {dtype.__name__}"
        show(f"{case}: NumPy / objective", time["NumPy"] / time["ours"], ">= 10")
        show("  on one thread", time["NumPy"] / time["one"])
        show("  with weights and blend", time["NumPy"] / time["full"])
        for peer in peers:
            show(f"  {peer} / objective", time[peer] / time["ours"], "> 1")

    q = expit(margin)
    omegas = {
        "window": lambda t: (t > 0.2) & (t < 0.4),
        "bell": lambda t: np.exp(-50 * (t - 0.3) ** 2),
    }
    for name, omega in omegas.items():
        general = partial(objective(ProperLoss(omega)), y, margin)
        time = median_seconds({"ours": general, "omega": partial(omega, q)}, 15)
        extra = (time["ours"] - 2 * time["omega"]) / ROWS * 1e9
        show(f"general omega ({name}): ns per row beyond twice its own", extra, "<= 10")


def metrics():
    y, margin = forecasts(ROWS, np.float64)

    def closed_form(a=6, b=14):
        q, positive = expit(margin), y == 1
        total = beta(a, b + 1) * betainc(b + 1, a, 1 - q[positive]).sum()
        total += beta(a + 1, b) * betainc(a + 1, b, q[~positive]).sum()
        peak = (a + 1) / (a + b + 2)
        return total / ROWS / (peak**a * (1 - peak) ** b)

    ours = partial(beta_metric(6, 14), y, margin)
    time = median_seconds({"ours": ours, "SciPy": closed_form}, 9)
    show("SciPy's closed form / metric", time["SciPy"] / time["ours"], ">= 5")
    show("  relative error of the mean, millionths", abs(ours() / closed_form() - 1) * 1e6, "<= 1")


def scaling():
    obj = beta_objective(6, 14)
    calls = {size: partial(obj, *forecasts(size, np.float64)) for size in (ROWS, 10 * ROWS)}
    time = median_seconds(calls, 9)
    show("objective, time for 10 million rows / 1 million", time[10 * ROWS] / time[ROWS], "~ 10")
    show("  bytes per row, results included", peak_bytes(calls[10 * ROWS]) / 10 / ROWS, "< 16")


def training():
    X, y = table()
    obj, rate = objective(NEARLY_FLAT), y.mean()
    matrix, params = (
        xgboost.QuantileDMatrix(X, y),
        {"objective": "binary:logistic", "base_score": rate},
    )
    data, quiet = lightgbm.Dataset(X, y), {"verbose": -1, "force_row_wise": True}
    started = lightgbm.Dataset(X, y, init_score=np.full(ROWS, np.log(rate / (1 - rate))))
    hosts = {
        "XGBoost": {
            "built-in": partial(xgboost.train, params, matrix, ROUNDS),
            "bare": partial(xgboost.train, params, matrix, ROUNDS, obj=obj),
            "helper": partial(boostloss.xgboost.train, {}, matrix, ROUNDS, loss=NEARLY_FLAT),
        },
        "LightGBM": {
            "built-in": partial(lightgbm.train, quiet | {"objective": "binary"}, data, ROUNDS),
            "bare": partial(lightgbm.train, quiet | {"objective": obj}, started, ROUNDS),
            "helper": partial(boostloss.lightgbm.train, quiet, data, ROUNDS, loss=NEARLY_FLAT),
        },
    }
    for host, contenders in hosts.items():
        time = median_seconds(contenders, 9)
        show(f"{host}: bare objective / built-in", time["bare"] / time["built-in"], "<= 1.05")
        show(f"{host}: train helper / bare objective", time["helper"] / time["bare"], "< 1.03")


def catboost_training():
    import catboost

    X, y = (part[:200_000] for part in table())
    pool = catboost.Pool(X, y)
    params = {"iterations": 50, "learning_rate": 0.1, "leaf_estimation_iterations": 1}
    params |= {"verbose": False, "allow_writing_files": False}
    constant = np.column_stack([np.random.default_rng(0).normal(size=1000), -np.ones(1000)])

    class NoWork:
        no_jit = True

        def calc_ders_range(self, approxes, targets, weights):
            return constant[: len(approxes)]

    idle = {"loss_function": NoWork(), "eval_metric": "Logloss"}
    contenders = {
        "built-in": partial(catboost.CatBoostClassifier(**params).fit, pool),
        "no work": partial(catboost.CatBoostClassifier(**params | idle).fit, pool),
        "ours": partial(boostloss.catboost.train, params, pool, loss=BetaLoss(6, 14)),
    }
    time = median_seconds(contenders, 3)
    show("CatBoost: train function / built-in", time["ours"] / time["built-in"], "<= 1.5")
    show("  an objective that does no work / built-in", time["no work"] / time["built-in"])


def cost_curves():
    cutoffs = np.arange(1, 1000) / 1000

    def curve_of(size):
        y, margin = forecasts(size, np.float64)
        y, q = y.astype(int), expit(margin)
        return y, q, lambda: boostloss.cost_curve(y, q)(cutoffs)

    y, q, large = curve_of(5 * ROWS)
    time = median_seconds({"ours": large, "sort": q.argsort}, 5)
    show("cost curve on 5 million rows / one argsort", time["ours"] / time["sort"], "< 4")
    y, q, ours = curve_of(ROWS)
    show("  bytes per row on 5 million rows", peak_bytes(large) / 5 / ROWS)
    show("  bytes per row on 1 million rows", peak_bytes(ours) / ROWS)
    if find_spec("model_diagnostics"):
        from model_diagnostics.scoring import ElementaryScore

        theirs = seconds(lambda: [ElementaryScore(eta=c, functional="mean")(y, q) for c in cutoffs])
        ratio = theirs / median_seconds({"ours": ours}, 5)["ours"]
        show("  model-diagnostics / cost curve, 1 million rows", ratio, ">= 20")


def auto():
    X, y = (part[:200_000] for part in table())
    for estimator in (xgboost.XGBClassifier(), lightgbm.LGBMClassifier(verbose=-1)):
        tailored = boostloss.TailoredClassifier(estimator, cutoff=0.3, random_state=0)
        fits = {"ours": partial(tailored.fit, X, y), "plain": partial(estimator.fit, X, y)}
        time = median_seconds(fits, 3)
        show(
            f'loss="auto" / plain {type(estimator).__name__}', time["ours"] / time["plain"], "<= 6"
        )


def linear():
    from sklearn.linear_model import LogisticRegression

    X, y = table()
    X = X.astype(np.float64)
    contenders = {
        "ours": partial(boostloss.TailoredLinearClassifier(loss=BetaLoss(6, 14)).fit, X, y),
        "theirs": partial(LogisticRegression(C=np.inf, solver="newton-cholesky").fit, X, y),
    }
    time = median_seconds(contenders, 5)
    show("linear model / newton-cholesky", time["ours"] / time["theirs"], "<= 3")
    show("  peak memory / size of X", peak_bytes(contenders["ours"]) / X.nbytes)


if __name__ == "__main__":
    sections = (
        start_up,
        objectives,
        metrics,
        scaling,
        training,
        catboost_training,
        cost_curves,
        auto,
        linear,
    )
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
