"""Match categories whatever their case or surrounding spaces, unless those tell them apart."""

from collections import Counter, defaultdict
from collections.abc import Callable

from boostloss.data.checks import Category, preview

# Another case is a slip if it has at most so many rows, and this share of the usual spelling's.
_SLIP_ROWS, _SLIP_SHARE = 30, 0.1
_MANY_TWINS = 50  # Where so many categories differ only in case, they are case-sensitive codes.


def plain_spelling(category: Category) -> Category:
    """Return a text in lower case and without surrounding spaces, and a number as it is."""
    return category.strip().lower() if isinstance(category, str) else category


def _stripped(category: Category) -> Category:
    return category.strip() if isinstance(category, str) else category


def _alike(
    categories: list[Category],
) -> tuple[Callable[[Category], Category], dict[Category, list[Category]]]:
    """Return the function by which these categories are matched, and their groups by its result."""
    n_twins = len(set(map(_stripped, categories))) - len(set(map(plain_spelling, categories)))
    key, groups = _stripped if n_twins >= _MANY_TWINS else plain_spelling, defaultdict(list)
    for category in categories:
        groups[key(category)].append(category)
    return key, groups


def main_spellings(
    categories: list[Category], count: Callable[[], Counter[Category]]
) -> list[Category]:
    """Return the categories without the spellings that can be read as a more common one."""
    groups = [group for group in _alike(categories)[1].values() if len(group) > 1]
    if not groups:
        return categories
    counts, dropped = count(), set()
    for group in groups:
        group.sort(key=lambda each: -counts[each])
        rivals = (each for each in group if _stripped(each) != _stripped(group[0]))
        if all(counts[each] <= min(_SLIP_ROWS, _SLIP_SHARE * counts[group[0]]) for each in rivals):
            dropped.update(group[1:])
        else:  # Each case keeps its most common spacing.
            by_case = {_stripped(each): each for each in reversed(group)}
            dropped.update(set(group) - set(by_case.values()))
    return [each for each in categories if each not in dropped]


def codes_by_spelling(
    name: str, known: list[Category], values: list[Category]
) -> dict[Category, int]:
    """Return the code of each value that is another spelling of a known category."""
    key, groups = _alike(known)
    places, codes = {each: code for code, each in enumerate(known)}, {}
    for value in values:
        alike = groups.get(key(value), [])
        matches = [each for each in alike if _stripped(each) == _stripped(value)] or alike
        if len(matches) > 1:
            raise ValueError(
                f"Column {name!r} holds {value!r}, which could be any of the categories "
                f"{preview(matches)} that were apart in fit. Spell it as one of them, or give them "
                "one spelling and fit again."
            )
        if matches:
            codes[value] = places[matches[0]]
    return codes
