"""The speed and memory of single calls, within one run. Name sections to run only those."""

import subprocess
import sys
import tracemalloc
from functools import partial
from importlib.util import find_spec

import numpy as np
import xgboost
from scipy.special import beta, betainc, expit
from timing import median_seconds, run_sections, seconds, show

import boostloss
from boostloss import BetaLoss, beta_metric, beta_objective

ROWS = 1_000_000
FIRST_CALL = """
import time, boostloss
start = time.perf_counter()
boostloss.beta_objective(6, 14)([0, 1], [0.0, 0.0])
print(time.perf_counter() - start)
"""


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
    first_calls = [float(python(FIRST_CALL)(capture_output=True).stdout) for _ in range(5)]
    show("first call in a process, seconds", float(np.median(first_calls)), "< 0.55")
    show("  over importing NumPy and scipy.special", np.median(first_calls) / time["base"])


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
    show("SciPy's closed form / metric", time["SciPy"] / time["ours"], ">= 20")
    show("  relative error of the mean, millionths", abs(ours() / closed_form() - 1) * 1e6, "<= 1")


def scaling():
    obj = beta_objective(6, 14)
    calls = {size: partial(obj, *forecasts(size, np.float64)) for size in (ROWS, 10 * ROWS)}
    time = median_seconds(calls, 9)
    show("objective, time for 10 million rows / 1 million", time[10 * ROWS] / time[ROWS], "~ 10")
    show("  bytes per row, results included", peak_bytes(calls[10 * ROWS]) / 10 / ROWS, "< 16")


def cost_curves():
    cutoffs = np.arange(1, 1000) / 1000

    def curve_of(size):
        y, margin = forecasts(size, np.float64)
        y, q = y.astype(int), expit(margin)
        return y, q, lambda: boostloss.cost_curve(y, q)(cutoffs)

    y, q, large = curve_of(5 * ROWS)
    time = median_seconds({"ours": large, "sort": q.argsort}, 5)
    show("cost curve on 5 million rows / one argsort", time["ours"] / time["sort"], "<= 1.5")
    y, q, ours = curve_of(ROWS)
    show("  bytes per row on 5 million rows", peak_bytes(large) / 5 / ROWS)
    show("  bytes per row on 1 million rows", peak_bytes(ours) / ROWS)
    if find_spec("model_diagnostics"):
        from model_diagnostics.scoring import ElementaryScore

        theirs = seconds(lambda: [ElementaryScore(eta=c, functional="mean")(y, q) for c in cutoffs])
        ratio = theirs / median_seconds({"ours": ours}, 5)["ours"]
        show("  model-diagnostics / cost curve, 1 million rows", ratio, ">= 20")


def linear():
    from linear import unpenalised

    X, y = table()
    X = X.astype(np.float64)
    contenders = {
        "ours": partial(boostloss.TailoredLinearClassifier(loss=BetaLoss(6, 14)).fit, X, y),
        "theirs": partial(unpenalised(solver="newton-cholesky").fit, X, y),
    }
    time = median_seconds(contenders, 5)
    show("linear model / newton-cholesky", time["ours"] / time["theirs"], "<= 3")
    show("  peak memory / size of X", peak_bytes(contenders["ours"]) / X.nbytes)


if __name__ == "__main__":
    run_sections(start_up, objectives, metrics, scaling, cost_curves, linear)
