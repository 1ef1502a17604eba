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
    features, labels = table()
    for size, host, shape, threads in product((ROWS, 100_000), HOSTS, SHAPES, THREADS):
        X, y = features[:size], labels[:size]
        plain = HOSTS[host](n_jobs=threads, **SHAPES[shape])
        before, ours = (seconds(partial(model.fit, X, y)) for model in (plain, auto(plain)))
        # A plain fit on either side cancels most of the machine's drift.
        ratio = 2 * ours / (before + seconds(partial(plain.fit, X, y)))
        title = f"{host}, {shape}, {threads} threads: auto / plain fit, {size:,} rows"
        show(title, ratio, "<= 2.5" if size == ROWS else "")


def bare_trainings(plain, X, y, folds):
    """As many trainings as auto made, all with the built-in loss, and with nothing validated.

    ``folds`` says on how many folds each candidate was trained. Each fold is binned once.
    """
    n_rows = len(y) * 3 // 4
    for fold in range(max(folds)):
        if isinstance(plain, xgboost.XGBClassifier):
            data = xgboost.QuantileDMatrix(X[:n_rows], y[:n_rows], nthread=plain.n_jobs)
            train = partial(xgboost.train, plain.get_xgb_params(), data, 100)
        else:
            params = {"objective": "binary", "num_threads": plain.n_jobs, "verbose": -1}
            data = lightgbm.Dataset(X[:n_rows], y[:n_rows])
            train = partial(lightgbm.train, params | SHAPES["stumps"], data, 100)
        for _ in range(sum(each > fold for each in folds)):
            train()
    plain.fit(X, y)


def small_fits():
    """How soon the losses can be told apart depends on the rows, so three samples take turns."""
    X, y = table()
    samples = [(X[k : k + 5000], y[k : k + 5000]) for k in range(0, 15_000, 5000)]

    def fit_all(model):
        for sample in samples:
            model.fit(*sample)

    def fit_all_bare(plain, runs):
        for run in runs:
            bare_trainings(plain, *run)

    for host, shape, threads in product(HOSTS, SHAPES, THREADS):
        plain = HOSTS[host](n_jobs=threads, **SHAPES[shape])
        fits = {"plain": partial(fit_all, plain), "auto": partial(fit_all, auto(plain))}
        if shape == "stumps":  # They seldom stop early, so that all trainings are about as long.
            runs = [(*each, auto(plain).fit(*each).candidates_["folds"]) for each in samples]
            fits["floor"] = partial(fit_all_bare, plain, runs)
        ratios = median_ratios(fits, 3)
        title = f"{host}, {shape}, {threads} threads: auto / plain fit, 5,000 rows"
        show(title, ratios["auto"], "<= 8")
        if "floor" in ratios:
            show("  as many trainings with the built-in loss / plain fit", ratios["floor"])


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
