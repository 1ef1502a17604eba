"""How often does the 95% interval of `compare` hold the true difference, and how wide is it?

Each case draws test sets from a known population. Only test sets that get a verdict count, so those
with fewer than 20 positives do not. Width is relative to the paired t interval, which takes rows as
independent. Usage: `python intervals.py [test sets per case] [part of a case's name]`.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from boostloss import BetaLoss, BrierScore, CostLoss, LogLoss, compare, decide

POPULATION = 2_000_000


def two_noisy(centre, first=1.0, second=0.3, shift=0.0, spread=1.5):
    """Two models that see the true log-odds through noise. A shift makes one flag more rows."""

    def draw(generator, size):
        margin = generator.normal(centre, spread, size)
        seen = generator.normal(margin, first), generator.normal(margin + shift, second)
        return expit(margin), *map(expit, seen)

    return draw


def decided(draw, cutoff):
    """The first model is known only by its decisions."""

    def draw_decisions(generator, size):
        truth, first, second = draw(generator, size)
        return truth, 1.0 * (first > cutoff), second

    return draw_decisions


def nested(cutoff, rate, share, elsewhere):
    """The second model flags what the first does, and a share of rows that have this rate."""

    def draw(generator, size):
        extra = generator.random(size) < share
        above, below = expit(logit(cutoff) + 0.1), expit(logit(cutoff) - 0.1)
        truth = np.where(extra, rate, elsewhere)
        return truth, np.where(extra, below, truth), np.where(extra, above, 1.01 * truth)

    return draw


@dataclass
class Case:
    name: str
    size: int
    draw: Callable
    options: dict = field(default_factory=dict)
    weighted: bool = False
    amounts: bool = False
    group_size: int = 1
    copies: bool = False
    uneven: bool = False

    def sample(self, generator, size):
        """The true probabilities, the outcomes, the forecasts, and the options of `compare`."""
        groups = np.arange(size) // self.group_size
        if self.uneven:
            sizes = generator.lognormal(-0.5, 1, size // self.group_size)
            groups = generator.choice(len(sizes), size, p=sizes / sizes.sum())
        source = groups if self.copies else np.arange(size)
        truth, first, second = (column[source] for column in self.draw(generator, size))
        options = dict(self.options)
        if self.group_size > 1:
            options["groups"] = groups
        if self.group_size > 1 and not self.copies:
            # Each group has a risk that neither model sees, and a bias in the second model.
            risk, bias = generator.normal(0, 0.7, (2, size))[:, groups]
            truth, second = expit(logit(truth) + risk), expit(logit(second) + bias)
        if self.weighted:
            options["sample_weight"] = generator.lognormal(0, 1, size)
        if self.amounts:
            options["fn"] = generator.lognormal(3, 1, size)
        y = generator.random(size)[source] < truth
        return truth, y, {"first": first, "second": second}, options


def differences(y, forecasts, options):
    """The second model's loss minus the first's on each row, worked out without `compare`."""
    if "rule" in options:
        first, second = (options["rule"](y, q) for q in forecasts.values())
        return second - first
    settings = {name: options[name] for name in ("fp", "fn", "budget") if name in options}
    first, second = (
        q if np.isin(q, (0, 1)).all() else 1.0 * decide(q, **settings) for q in forecasts.values()
    )
    return (second - first) * ((1 - y) * options.get("fp", 0) - y * options.get("fn", 1))


def study(case, repeats, population=POPULATION):
    """The coverage of `compare` and of the t interval, their ratio of widths, and the positives."""
    generator = np.random.default_rng(0)
    truth, _, forecasts, options = case.sample(generator, population)
    target = differences(truth, forecasts, options).mean()
    table = []
    while len(table) < repeats:
        _, y, forecasts, options = case.sample(generator, case.size)
        with warnings.catch_warnings(action="ignore"):
            result = compare(y, forecasts, **options)["second"]
        if result.verdict == "cannot tell":
            continue
        weight = options.get("sample_weight", np.ones(case.size))
        residuals = weight * (differences(y, forecasts, options) - result.difference)
        plain = 1.96 * np.linalg.norm(residuals) / weight.sum()
        covered = result.low <= target <= result.high, abs(result.difference - target) <= plain
        table.append([*covered, (result.high - result.low) / 2, plain, y.sum()])
    coverage, plain_coverage, width, plain_width, positives = np.mean(table, axis=0)
    return coverage, plain_coverage, width / plain_width, positives


def cost(cutoff):
    return {"rule": CostLoss(cutoff)}


COMMON, RARE = two_noisy(-1), two_noisy(-5.5)
LOG, BRIER, FEE = {"rule": LogLoss()}, {"rule": BrierScore()}, {"fp": 1}
CASES = [
    Case("ordinary, cost", 2000, COMMON, cost(0.3)),
    Case("ordinary, cost, small", 500, COMMON, cost(0.3)),
    Case("ordinary, cost, close models", 2000, two_noisy(-1, 0.2, 0.1), cost(0.3)),
    Case("ordinary, cost, weights", 2000, COMMON, cost(0.3), weighted=True),
    Case("ordinary, log-loss", 2000, COMMON, LOG),
    Case("ordinary, costs by row", 2000, COMMON, {"fp": 10}, amounts=True),
    Case("few rows, cost", 70, COMMON, cost(0.3)),
    Case("few rows, log-loss, weights", 70, COMMON, LOG, weighted=True),
    Case("rare, cost at 0.01", 2000, RARE, cost(0.01)),
    Case("rare, cost at 0.001", 2000, RARE, cost(0.001)),
    Case("rare, cost at 0.3", 2000, RARE, cost(0.3)),
    Case("rare, cost, weights", 2000, RARE, cost(0.01), weighted=True),
    Case("rare, cost, one flags more", 2000, two_noisy(-5.5, 0.3, 0.3, 1.5), cost(0.01)),
    Case("rare, log-loss", 2000, RARE, LOG),
    Case("rare, log-loss, one is higher", 2000, two_noisy(-5.5, 0.1, 0.1, 1), LOG),
    Case("rare, Brier", 2000, RARE, BRIER),
    Case("rare, Brier, one is lower", 2000, two_noisy(-5.5, 0.1, 0.1, -1), BRIER),
    Case("rare, Brier, weights", 2000, RARE, BRIER, weighted=True),
    Case("rare, Beta", 2000, two_noisy(-5.5, 0.3, 0.3, 1), {"rule": BetaLoss(2, 98)}),
    Case("rare, costs by row", 2000, RARE, FEE, amounts=True),
    Case("rare, costs by row, one flags more", 2000, two_noisy(-5.5, 0, 0, 1), FEE, amounts=True),
    Case("rare negatives, cost at 0.99", 2000, two_noisy(5.5, 0, 0, 1), cost(0.99)),
    *(
        Case(f"nested, {k:g} positives differ", 2000, nested(0.02, k / 200, 0.1, 0.012), cost(0.02))
        for k in (0.5, 2, 4, 5.5, 8, 12, 20)
    ),
    Case("nested, weights", 2000, nested(0.02, 0.02, 0.1, 0.012), cost(0.02), weighted=True),
    Case("nested, weights, more", 2000, nested(0.02, 0.1, 0.1, 0.005), cost(0.02), weighted=True),
    Case("nested, 2 rows differ", 2000, nested(0.3, 0.6, 0.001, 0.012), cost(0.3)),
    Case("budget of 5%", 4000, COMMON, {"budget": 0.05}),
    Case("budget of 30%", 2000, COMMON, {"budget": 0.3}),
    Case("budget of 1%", 2000, COMMON, {"budget": 0.01}),
    Case("budget, poor model", 2000, two_noisy(-1, 5), {"budget": 0.1}),
    Case("budget, rare", 2000, RARE, {"budget": 0.05}),
    Case("budget, weights", 2000, COMMON, {"budget": 0.2}, weighted=True),
    Case("budget, costs by row", 2000, COMMON, {"fp": 10, "budget": 0.1}, amounts=True),
    Case("budget barely used up", 2000, COMMON, {"fp": 3, "fn": 7, "budget": 0.46}),
    Case("decisions, cost", 2000, decided(COMMON, 0.5), cost(0.3)),
    Case("decisions, rare, costs by row", 2000, decided(RARE, 0.05), FEE, amounts=True),
    Case("decisions, budget", 2000, decided(COMMON, 0.8), {"budget": 0.1}),
    Case("groups, 200 of 10", 2000, COMMON, cost(0.3), group_size=10),
    Case("groups, 20 of 100", 2000, COMMON, cost(0.3), group_size=100),
    Case("groups, 8 of 250", 2000, COMMON, cost(0.3), group_size=250),
    Case("groups, 30 of uneven size", 3000, COMMON, cost(0.3), group_size=100, uneven=True),
    Case("groups, rare", 2000, RARE, cost(0.01), group_size=10),
    Case("groups of copies, rare", 4000, RARE, cost(0.01), group_size=4, copies=True),
    Case("groups, budget", 2000, COMMON, {"budget": 0.1}, group_size=10),
]


def main(repeats="2000", part=""):
    print(f"{'case':38s}positives  coverage  t coverage  width over t")
    for case in CASES:
        if part in case.name:
            coverage, plain, width, positives = study(case, int(repeats))
            figures = f"{positives:9.0f}{coverage:10.1%}{plain:12.1%}{width:14.2f}"
            print(f"{case.name:38s}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
