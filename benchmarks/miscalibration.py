"""How often does `compare` call a forecast miscalibrated, and is the cost that it gives right?

Each case draws test sets from a known population, and distorts the true probabilities. Only test
sets that get a verdict count.
Usage: `python miscalibration.py [test sets per case] [part of a case's name]`.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from boostloss import compare, decide

SIZES = (500, 2_000, 20_000)


def normal(centre, spread=1.5):
    return lambda generator, size: expit(generator.normal(centre, spread, size))


def in_log_odds(shift=0.0, slope=1.0, around=0.5):
    return lambda truth: expit(logit(around) + slope * (logit(truth) - logit(around)) + shift)


@dataclass
class Case:
    name: str
    truth: Callable
    options: dict
    distort: Callable = field(default=lambda truth: truth)
    weighted: bool = False
    amounts: bool = False
    copies: int = 1

    def sample(self, generator, size):
        """The true probabilities, the outcomes, and the options of `compare`."""
        source = np.arange(size) // self.copies
        truth = self.truth(generator, size)[source]
        options = dict(self.options)
        if self.copies > 1:
            options["groups"] = source
        if self.weighted:
            options["sample_weight"] = generator.lognormal(0, 1, size)
        if self.amounts:
            options["fn"] = generator.lognormal(3, 1, size)
        return truth, generator.random(size)[source] < truth, options


def cost_of(y, probability, options):
    """The mean cost, worked out without `compare`."""
    settings = {name: options[name] for name in ("cutoff", "fp", "fn", "budget") if name in options}
    fp = options.get("fp", options.get("cutoff"))
    fn = options["fn"] if "fn" in options else 1 - fp
    costs = np.where(decide(probability, **settings), (1 - y) * fp, y * fn)
    return np.average(costs, weights=options.get("sample_weight"))


def study(case, size, repeats):
    """The share of test sets with a remark, and its median cost over that of the truth there."""
    generator, remarks = np.random.default_rng(0), []
    while len(remarks) < repeats:
        truth, y, options = case.sample(generator, size)
        forecasts = {"none": np.zeros(size), "model": case.distort(truth)}
        with warnings.catch_warnings(action="ignore"):
            result = compare(y, forecasts, **options)["model"]
        if result.verdict != "cannot tell":
            remarks.append((result.calibrated_mean or np.nan) / cost_of(y, truth, options))
    made = np.array(remarks)[~np.isnan(remarks)]
    return len(made) / repeats, np.median(made) if len(made) else np.nan


def excess(case):
    """How much more the forecast costs than the truth does, in the population."""
    truth, _, options = case.sample(np.random.default_rng(1), 1_000_000)
    return cost_of(truth, case.distort(truth), options) / cost_of(truth, truth, options) - 1


def five_values(generator, size):
    return generator.choice([0.02, 0.095, 0.105, 0.3, 0.7], size)


COMMON, RARE, WEAK = normal(-1), normal(-3.5), normal(logit(0.1), 0.1)
AT_01, AT_03, FEE = {"cutoff": 0.1}, {"cutoff": 0.3}, {"fp": 3}
CASES = [
    Case("calibrated, cutoff 0.3", COMMON, AT_03),
    Case("calibrated, cutoff 0.02", COMMON, {"cutoff": 0.02}),
    Case("calibrated, cutoff 0.9", COMMON, {"cutoff": 0.9}),
    Case("calibrated, rare", RARE, AT_01),
    Case("calibrated, rare, cutoff 0.02", RARE, {"cutoff": 0.02}),
    Case("calibrated, uniform", lambda generator, size: generator.random(size), {"cutoff": 0.5}),
    Case("calibrated, nearly separable", normal(-3, 8), AT_01),
    Case("calibrated, weak", WEAK, AT_01),
    Case("calibrated, constant at the cutoff", lambda _, size: np.full(size, 0.1), AT_01),
    Case("calibrated, five values", five_values, AT_01),
    Case("calibrated, weights", COMMON, AT_03, weighted=True),
    Case("calibrated, weak, weights", WEAK, AT_01, weighted=True),
    Case("calibrated, costs by row", RARE, FEE, amounts=True),
    Case("calibrated, costs by row, budget", COMMON, FEE | {"budget": 0.1}, amounts=True),
    Case("calibrated, groups", COMMON, AT_03, copies=5),
    Case("calibrated, weak, groups", WEAK, AT_01, copies=5),
    Case("harmless: too sure, but right at the cutoff", COMMON, AT_03, in_log_odds(0, 3, 0.3)),
    Case(
        "harmless: too high, under a full budget", COMMON, AT_03 | {"budget": 0.1}, in_log_odds(2)
    ),
    Case("class weight of 20", RARE, AT_01, in_log_odds(np.log(20))),
    Case("class weight of 5", RARE, AT_01, in_log_odds(np.log(5))),
    Case("class weight of 2", RARE, AT_01, in_log_odds(np.log(2))),
    Case("class weight of 5, common positives", COMMON, AT_03, in_log_odds(np.log(5))),
    Case("class weight of 5, weights", RARE, AT_01, in_log_odds(np.log(5)), weighted=True),
    Case("class weight of 5, costs by row", RARE, FEE, in_log_odds(np.log(5)), amounts=True),
    Case("odds 5 times too low", COMMON, AT_03, in_log_odds(-np.log(5))),
    Case("too sure", normal(-2.5), AT_01, in_log_odds(slope=2.5)),
    Case("too unsure", normal(-2.5), AT_01, in_log_odds(slope=0.4)),
    Case("squeezed between 0.45 and 0.55", normal(-2.5), AT_01, lambda truth: 0.45 + truth / 10),
    Case("squared, in steps of 0.05", COMMON, AT_03, lambda truth: np.round(20 * truth**2) / 20),
]


def main(repeats="1000", part=""):
    print(f"{'case':45s}excess" + "".join(f"{size:>9,} rows  cost" for size in SIZES))
    for case in CASES:
        if part in case.name:
            cells = [study(case, size, int(repeats)) for size in SIZES]
            figures = "".join(f"{share:14.1%}{cost:6.2f}" for share, cost in cells)
            print(f"{case.name:45s}{excess(case):6.0%}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
