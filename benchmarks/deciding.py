"""Time `decide`, with all its checks, against hand-written NumPy on ten million rows."""

import numpy as np
from timing import median_seconds, show

from boostloss import decide

ROWS, BUDGET = 10_000_000, 100_000


def largest(score):
    chosen = np.zeros(len(score), dtype=bool)
    chosen[np.argpartition(score, -BUDGET)[-BUDGET:]] = True
    return chosen


def largest_savings(saving):
    return largest(saving) & (saving > 0)


def main():
    generator = np.random.default_rng(0)
    p = generator.beta(1, 9, ROWS)
    amount, margin = generator.lognormal(4, 1, (2, ROWS))
    fee = {"fp": 5, "fn": amount, "tp": 5}
    cases = {
        "a cutoff": ({"cutoff": 0.3}, lambda: p > 0.3),
        "two numbers": ({"fp": 3, "fn": 7}, lambda: p > 3 / (3 + 7)),
        "one cost by row": ({"fp": 5, "fn": amount}, lambda: p > 5 / (5 + amount)),
        "one cost by row and a fee": (fee, lambda: p * amount > p * 5 + (1 - p) * 5),
        "the same, simplified by hand": (fee, lambda: p * amount > 5),
        "two costs by row": ({"fp": margin, "fn": amount}, lambda: p > margin / (margin + amount)),
        "a budget": ({"budget": BUDGET}, lambda: largest(p)),
        "a budget and costs by row": (
            {"fp": 5, "fn": amount, "budget": BUDGET},
            lambda: largest_savings(p * (5 + amount) - 5),
        ),
    }
    for name, (options, by_hand) in cases.items():
        assert np.array_equal(decide(p, **options), by_hand())
        contenders = {"decide": lambda options=options: decide(p, **options), "by hand": by_hand}
        times = median_seconds(contenders, repeats=9)
        what = f"decide over NumPy's {1000 * times['by hand']:.0f} ms, {name}"
        show(what, times["decide"] / times["by hand"], "at most 1.5")


if __name__ == "__main__":
    main()
