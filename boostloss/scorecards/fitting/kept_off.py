"""Find what each of a card's limits kept off it, by lifting that limit alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from boostloss.data.checks import Floats
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.fitting.coding import USUAL_SHARE, Feature
from boostloss.scorecards.fitting.levels import Levels
from boostloss.scorecards.fitting.penalties import FORBIDDEN, Penalty, Shape
from boostloss.scorecards.fitting.points import tabulated
from boostloss.scorecards.fitting.proposals import shape_of
from boostloss.scorecards.fitting.splits import SplitSearch, n_splits
from boostloss.scorecards.fitting.trainer import Binned


class KeptOff(NamedTuple):
    limit: str
    features: list[str]  # Those that would have joined the card, or had other splits.
    margin: Floats  # This is each training row's margin without the limit.


def kept_off(data: Binned) -> Iterator[KeptOff]:
    """Yield the limits that changed the log-loss card. Those on its length are doubled."""
    sample, limits, fit = data.sample, data.limits, data.log_loss_fit()
    lengths = {"max_splits": n_splits(sample, fit.splits), "max_features": len(fit.splits)}
    cases = {
        f"{name}={length}": (sample.levels, replace(limits, **{name: 2 * length}))
        for name, length in lengths.items()
        if length == getattr(limits, name)
    }
    for name, lift in _LIFTS.items():
        features = [lift(each.feature) for each in sample.levels]
        if features != [each.feature for each in sample.levels]:
            pairs = zip(sample.levels, features, strict=True)
            cases[name] = [replace(each, feature=feature) for each, feature in pairs], limits

    for name, (levels, wider) in cases.items():
        search = SplitSearch(replace(sample, levels=levels), tabulated(BetaLoss.log_loss()), wider)
        freer = search.improved(fit, rounds=1 if name in _LIFTS else 2, is_rough=True)
        if name in _LIFTS:
            gained = [k for k in freer.splits if _breaks(sample.levels[k], shape_of(freer, k))]
        else:
            gained = [key for key in freer.splits if key not in fit.splits]
        if wider.max_splits > limits.max_splits:
            gained += [
                key
                for key, cuts in fit.splits.items()
                if len(freer.splits.get(key, ())) > len(cuts)
                and not sample.levels[key].feature.given
            ]
        if gained:
            names = [sample.levels[key].feature.name for key in gained]
            yield KeptOff(name, names, search.refitted(freer).margin)


def _breaks(levels: Levels, shape: Shape | None) -> bool:
    is_usable = levels.can_split or levels.feature.given
    return not is_usable or Penalty(levels)(shape) > FORBIDDEN / 2


def _without_floor(feature: Feature) -> Feature:
    if feature.given:
        return feature
    return replace(feature, min_share=0, usual_share=min(feature.usual_share, USUAL_SHARE))


def _without_direction(feature: Feature) -> Feature:
    return replace(feature, direction=None) if feature.direction else feature


_LIFTS = {"min_bin_share": _without_floor, "monotone": _without_direction}
