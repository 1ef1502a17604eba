"""Colours, labels and legends that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from boostloss._validation import as_cutoff
from boostloss.evaluation._tables import printable

# This is the Okabe-Ito palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 1}
_ENDS = np.geomspace(1e-5, 0.002, 40, endpoint=False)
GRID = np.concatenate([_ENDS, np.arange(2, 999) / 1000, 1 - _ENDS[::-1]])

_DASHES = ("-", "--", "-.", ":")
# Matplotlib leaves out of a legend any label that starts with "_", unless this comes first.
_INVISIBLE = "\N{ZERO WIDTH SPACE}"


def plain(text: object) -> str:
    """Users' text, kept from being read as mathematics or as control characters."""
    return "\n".join(map(printable, str(text).split("\n"))).replace("$", r"\$")


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.2) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, height), layout="constrained")
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def draw(ax: Axes, x: ArrayLike, y: ArrayLike, name: object, **style: Any) -> Line2D:
    """A named curve, in a style that the named curves already on the axes do not have."""
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
    earlier = sum(line.get_color() != GUIDE["color"] for line in named)
    turn, place = divmod(earlier, len(COLOURS))
    label = plain(name)
    if not label or label.startswith("_"):
        label = _INVISIBLE + label
    dashes = _DASHES[turn % len(_DASHES)]
    return ax.plot(x, y, label=label, color=COLOURS[place], linestyle=dashes, **style)[0]


def has_guide(ax: Axes, label: str) -> bool:
    return (label, GUIDE["color"]) in [(line.get_label(), line.get_color()) for line in ax.lines]


def mark(ax: Axes, x: float, label: str) -> None:
    """A dotted vertical line, which the legend names only once."""
    ax.axvline(x, linestyle=":", label="_repeated" if has_guide(ax, label) else label, **GUIDE)


def add_legend(ax: Axes) -> Axes:
    for text in ax.legend(framealpha=0.9, fontsize="small").get_texts():
        text.set_text(text.get_text().removeprefix(_INVISIBLE))
    return ax


def finish(ax: Axes, cutoff: float | None) -> Axes:
    """Finish a plot over probabilities: mark the cutoff, and add the legend."""
    if cutoff is not None:
        mark(ax, as_cutoff(cutoff), f"cutoff {cutoff:.3g}")
    ax.set_xlim(0, 1)
    return add_legend(ax)
