"""TailoredClassifier's time and memory over the host's own classifier's, within one run.

Name sections to run only those. The memory is read from Linux's /proc.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import lightgbm
import pandas as pd
import polars as pl
import xgboost
from joblib import cpu_count
from speed import ROWS, table
from timing import median_ratios, run_sections, seconds, show

from boostloss import BetaLoss, TailoredClassifier

HOSTS = {"XGBoost": xgboost.XGBClassifier, "LightGBM": partial(lightgbm.LGBMClassifier, verbose=-1)}
SHAPES = {"default trees": {}, "stumps": {"max_depth": 1, "learning_rate": 0.3}}
THREADS = (1, cpu_count())


def auto(estimator, **options):
    return TailoredClassifier(estimator, cutoff=0.3, random_state=0, **options)


def large_fits():
    X, y = table()
    for host, shape, threads in product(HOSTS, SHAPES, THREADS):
        plain = HOSTS[host](n_jobs=threads, **SHAPES[shape])
        before, ours = (seconds(partial(model.fit, X, y)) for model in (plain, auto(plain)))
        # A plain fit on either side cancels most of the machine's drift.
        ratio = 2 * ours / (before + seconds(partial(plain.fit, X, y)))
        show(f"{host}, {shape}, {threads} threads: auto / plain fit", ratio, "<= 2.5")


def small_fits():
    """How soon the losses can be told apart depends on the rows, so three samples take turns."""
    X, y = table()
    samples = [(X[k : k + 5000], y[k : k + 5000]) for k in range(0, 15_000, 5000)]

    def fit_all(model):
        for sample in samples:
            model.fit(*sample)

    for host, shape, threads in product(HOSTS, SHAPES, THREADS):
        plain = HOSTS[host](n_jobs=threads, **SHAPES[shape])
        fits = {"plain": partial(fit_all, plain), "auto": partial(fit_all, auto(plain))}
        ratio = median_ratios(fits, 1)["auto"]
        show(f"{host}, {shape}, {threads} threads: auto / plain fit, 5,000 rows", ratio, "<= 8")


def extra_megabytes(host, threads, tailored):
    """How far one fit raises the peak of this process's resident memory."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    X, y = table()
    plain = HOSTS[host](n_jobs=threads, n_estimators=20)
    model = auto(plain) if tailored else plain
    model.fit(X[:2000], y[:2000])  # Imports and compiled code do not grow with the data.
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = status("VmRSS")
    model.fit(X, y)
    return (status("VmHWM") - before) / 1024


def memory():
    for host, threads in product(HOSTS, THREADS):
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            plain, ours = pool.map(partial(extra_megabytes, host, threads), (False, True))
        title = f"{host}, {threads} threads: extra memory, {ours:.0f} MB / {plain:.0f} MB"
        show(title, ours / plain, "<= 1.5")


def predictions():
    """Each figure is the worse of predict's and predict_proba's."""
    X, y = table()
    names = [f"x{k}" for k in range(X.shape[1])]

    def mixed(rows):
        frame = pd.DataFrame(rows, columns=names).astype({"x0": float, "x1": int})
        return frame.assign(
            x2=pd.cut(frame.x2, [-9, -1, 0, 1, 9], labels=list("abcd"), ordered=False)
        )

    containers = {
        "array": lambda rows: rows,
        "pandas": partial(pd.DataFrame, columns=names),
        "mixed pandas": mixed,
        "Polars": partial(pl.DataFrame, schema=names),
    }
    for host, kind, threads in product(HOSTS, containers, THREADS):
        held = containers[kind]
        options = {"enable_categorical": True} if host == "XGBoost" else {}
        # The smaller the model, the more our own work shows.
        plain = HOSTS[host](n_jobs=threads, n_estimators=30, max_depth=3, **options)
        ours = auto(plain, loss=BetaLoss(0, 0)).fit(held(X[:20_000]), y[:20_000])
        plain.fit(held(X[:20_000]), y[:20_000])
        for size, repeats in ((1, 200), (1000, 50), (ROWS, 5)):
            rows, ratios = held(X[:size]), []
            for method in ("predict", "predict_proba"):
                calls = {model: partial(getattr(model, method), rows) for model in (plain, ours)}
                ratios.append(median_ratios(calls, repeats)[ours])
            show(f"{host}, {kind}, {threads} threads: predict {size:,} rows", max(ratios), "<= 1.1")


if __name__ == "__main__":
    run_sections(large_fits, small_fits, memory, predictions)
