"""A short card's time beside optbinning's, and its time and memory as the rows grow.

OMP_NUM_THREADS=1 python benchmarks/card_speed.py peers [names of data sets]
OMP_NUM_THREADS=1 python benchmarks/card_speed.py rows [numbers of rows]
"""

import multiprocessing
import resource
import sys
import time

import numpy as np
from scipy.special import expit

import boostloss


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def beside_optbinning(names):
    from card_data import DESIGN, KEPT_ASIDE
    from card_peers import fit_optbinning, split
    from cards import short_card

    fits = {
        "optbinning": fit_optbinning,
        "auto": short_card(0.1).fit,
        "log-loss": short_card(0.1, loss="log-loss").fit,
    }
    X, _, y, _ = split("consumer_loans", 0)
    for fit in fits.values():  # Imports are not timed.
        fit(X, y)
    for name in names or DESIGN | KEPT_ASIDE:
        X, _, y, _ = split(name, 0)
        peer, *own = (seconds(fit, X, y) for fit in fits.values())
        ratios = "  ".join(
            f"{label} {each / peer:.2f}" for label, each in zip(list(fits)[1:], own, strict=True)
        )
        print(f"{name:15} optbinning {peer:.2f} s  {ratios}", flush=True)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes.


def fit_rows(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 50))
    margin = X[:, :15] @ np.linspace(0.6, 0.1, 15) + X[:, 0] * X[:, 1] / 2 - 2.5
    y = rng.random(n_rows) < expit(margin)
    X[::10, 2] = np.nan
    model = boostloss.ScorecardClassifier(cutoff=0.1)
    model.fit(X[:2000], y[:2000])
    before = peak_megabytes()
    taken = seconds(model.fit, X, y)
    grown = peak_megabytes() - before
    print(f"{n_rows:9,} rows  {taken:.1f} s  {grown:.0f} MB beside {X.nbytes / 2**20:.0f} MB of X")


if __name__ == "__main__":
    study, *chosen = sys.argv[1:]
    if study == "peers":
        beside_optbinning(chosen)
    else:
        for n_rows in map(int, chosen or (125_000, 250_000, 500_000, 1_000_000)):
            # A fresh process has its own peak of memory.
            process = multiprocessing.get_context("spawn").Process(target=fit_rows, args=[n_rows])
            process.start()
            process.join()
