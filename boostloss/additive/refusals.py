"""Why no card can be made of a model, in the same words for every host."""

from typing import NoReturn

PASS_REFERENCE = "Pass the training features, as in scorecard(model, reference=X_train)."


def check_additive(features: set[int], names: list[str] | None, remedy: str) -> None:
    """Refuse a tree that splits on more than one of these features."""
    if len(features) > 1:
        first, second = (names[each] if names else f"x{each}" for each in sorted(features)[:2])
        raise ValueError(
            f"This model is not additive: one of its trees combines {first!r} and {second!r}, so "
            f"neither has points of its own. Train it with {remedy}."
        )


def refuse_objective(name: str, binary: str) -> NoReturn:
    """Raise the error for an objective that gives no log-odds. ``binary`` is one that does."""
    raise ValueError(
        f"A scorecard needs a binary model whose scores are log-odds, but this one's objective is "
        f"{name!r}. Train it with {binary} and one label per row. If it was trained with a "
        "boostloss objective, pass it through boostloss.to_probability_model first."
    )
