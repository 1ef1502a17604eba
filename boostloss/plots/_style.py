"""Colours, labels and legends that all plots share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from boostloss.data.checks import Params, as_cutoff
from boostloss.evaluation.tables import printable

# This is the Okabe-Ito palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GUIDE: Params = {"color": "0.45", "linewidth": 1}
_ENDS = np.geomspace(1e-6, 0.03, 330, endpoint=False)  # Fine enough to zoom in on.
GRID = np.concatenate([_ENDS, np.arange(30, 971) / 1000, 1 - _ENDS[::-1]])
IN_FOCUS = "in focus"  # The gid of the lines that mark what a plot must show.
_ZOOM = 5  # A plot ends at this multiple of a small cutoff.

_DASHES = ("-", "--", "-.", ":")
# Matplotlib leaves out of a legend any label that starts with "_", unless this comes first.
_INVISIBLE = "\N{ZERO WIDTH SPACE}"


def plain(text: object) -> str:
    """Escape a user's text, so that it is not read as mathematics or as control characters."""
    return "\n".join(map(printable, str(text).split("\n"))).replace("$", r"\$")


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.2) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, height), layout="constrained")
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def draw(ax: Axes, x: ArrayLike, y: ArrayLike, name: object, **style: Any) -> Line2D:
    """Draw a named curve, in a style that no other named curve on the axes has."""
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
    earlier = sum(line.get_color() != GUIDE["color"] for line in named)
    turn, place = divmod(earlier, len(COLOURS))
    label = plain(name)
    if not label or label.startswith("_"):
        label = _INVISIBLE + label
    dashes = _DASHES[turn % len(_DASHES)]
    return ax.plot(x, y, label=label, color=COLOURS[place], linestyle=dashes, **style)[0]


def guide(ax: Axes, label: str = "_unnamed") -> Params:
    """Return the style of a grey line that guides the eye, which the legend names only once."""
    drawn = [line.get_label() for line in ax.lines if line.get_color() == GUIDE["color"]]
    return GUIDE | {"label": "_repeated" if label in drawn else label}


def add_legend(ax: Axes) -> Axes:
    for text in ax.legend(framealpha=0.9, fontsize="small").get_texts():
        text.set_text(text.get_text().removeprefix(_INVISIBLE))
    return ax


def window(cutoffs: Sequence[float]) -> tuple[float, float]:
    """Return the range of probabilities to show, zoomed in if all cutoffs are near 0 or near 1."""
    if cutoffs and max(cutoffs) < 0.1:
        return 0.0, _ZOOM * max(cutoffs)
    if cutoffs and min(cutoffs) > 0.9:
        return 1 - _ZOOM * (1 - min(cutoffs)), 1.0
    return 0.0, 1.0


def finish(ax: Axes, cutoff: float | None) -> Axes:
    """Finish a plot over probabilities: mark the cutoff, zoom in on it, and add the legend."""
    if cutoff is not None:
        cutoff = as_cutoff(cutoff)
        ax.axvline(cutoff, linestyle=":", gid=IN_FOCUS, **guide(ax, f"cutoff {cutoff:.3g}"))
    focus = [
        float(np.ravel(line.get_xdata())[0]) for line in ax.lines if line.get_gid() == IN_FOCUS
    ]
    ax.set_xlim(window(focus))
    # An earlier plot on these axes may have zoomed in, although this one does not.
    if any(window([each]) != (0, 1) for each in focus):
        _fit_height(ax, *window(focus))
    return add_legend(ax)


def _fit_height(ax: Axes, low: float, high: float) -> None:
    """Scale the height to the curves and bands in view. Matplotlib scales it to all of them."""
    curves = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    bands = [each for each in ax.collections if isinstance(each, PolyCollection)]
    edges = [path.vertices for band in bands for path in band.get_paths()]
    x, y = np.concatenate([np.asarray(points) for points in curves + edges]).T
    in_view = y[(low <= x) & (x <= high) & np.isfinite(y)]
    if in_view.size:
        ax.dataLim.intervaly = np.array([in_view.min(), in_view.max()])
        ax.autoscale_view(scalex=False)
