"""A plot of a scorecard's points."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from boostloss.plots._style import COLOURS, GUIDE, labelled_axes, plain
from boostloss.scorecards.bins import Bin, Term
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.export.page import percent, points_format

_ROW_HEIGHT = 0.19  # It is in inches.
_COLUMN_WIDTH = 42  # It is in typographic points.
_MOST_ROWS = 300
_LONGEST_LABEL = 48


def plot_scorecard(
    card: Scorecard, *, features: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a bar for each row of a scorecard. Orange bars speak for the positive class.

    If the card has them, each bin's share of the rows and its positive rate stand at the right.

    Parameters
    ----------
    card : Scorecard
        A result of `scorecard`.
    features : sequence of str, optional
        The features to show, in this order. By default all. The figure grows with their rows, and
        a very long table is cut after a whole feature, with a note.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from lightgbm import LGBMClassifier
    >>> from boostloss import datasets, scorecard
    >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
    >>> model = LGBMClassifier(max_depth=1, n_estimators=20, verbose=-1).fit(X, y)
    >>> ax = plot_scorecard(scorecard(model), features=["x1"])
    """
    if not isinstance(card, Scorecard):
        raise TypeError(f"Expected the result of scorecard(model); got {type(card).__name__}.")
    terms = card.terms if features is None else _chosen(card, features)
    labels: list[str] = []
    bars: dict[int, Bin] = {}
    headings: list[int] = []
    for term in terms:
        if labels and features is None and len(labels) + len(term.bins) > _MOST_ROWS:
            labels.append(f"and {len(terms) - len(headings)} more: choose with features=")
            break
        headings.append(len(labels))
        note = f" (risk constrained, {term.constraint})" if term.constraint else ""
        labels.append(_shortened(term.name) + note)
        for row in term.bins:
            bars[len(labels)] = row
            labels.append(_shortened(row.value) + (" *" if row.note else ""))

    xlabel = f"Points (log-odds of class {card.pos_label!r})"
    if card.pass_mark is not None:
        xlabel = f"Points (fewer mean more of class {card.pos_label!r})"
    if notes := sorted({row.note for row in bars.values() if row.note}):
        xlabel += f"\n* {', or '.join(notes)}"
    ax = labelled_axes(ax, xlabel, "Feature and value", height=1.5 + _ROW_HEIGHT * len(labels))
    points, formatted = [row.points for row in bars.values()], points_format(card)
    towards_positive = 1 if card.pass_mark is None else -1
    colours = [COLOURS[1] if each * towards_positive > 0 else COLOURS[0] for each in points]
    drawn = ax.barh(list(bars), points, color=colours)
    ax.bar_label(drawn, list(map(formatted, points)), padding=2, fontsize="x-small")
    _write_shares(ax, bars)
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(labels)), list(map(plain, labels)), fontsize="small")
    ax.tick_params(axis="y", length=0)
    ticks = ax.get_yticklabels()
    for place in headings:
        ticks[place].set_fontweight("bold")
        ax.axhline(place - 0.5, color="0.85", linewidth=0.8)
    title = f"Base {formatted(card.base)}"
    if card.scale is not None:
        title = f"Base {card.base}, pass mark {' and '.join(map(str, card.scale.marks))}"
    elif card.threshold is not None:
        title += f", threshold {card.threshold:+.3g}"
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set(ylim=(max(len(labels), 1) - 0.5, -0.5), title=title)
    return ax


def _write_shares(ax: Axes, bars: dict[int, Bin]) -> None:
    columns = {
        "share": {place: percent(row.share) for place, row in bars.items()},
        "positive": {place: percent(row.positive_rate) for place, row in bars.items()},
    }
    for order, (heading, texts) in enumerate(columns.items(), 1):
        if any(texts.values()):
            for place, text in {0: heading, **texts}.items():
                ax.annotate(
                    text,
                    (1, place),
                    (order * _COLUMN_WIDTH, 0),
                    xycoords=ax.get_yaxis_transform(),
                    textcoords="offset points",
                    ha="right",
                    va="center",
                    fontsize="small",
                )


def _chosen(card: Scorecard, features: Sequence[str]) -> list[Term]:
    by_name = {term.name: term for term in card.terms}
    names = [features] if isinstance(features, str) else list(map(str, features))
    if unknown := [name for name in names if name not in by_name]:
        raise ValueError(f"The scorecard has no rows for {unknown}. Choose from {list(by_name)}.")
    return [by_name[name] for name in names]


def _shortened(text: str) -> str:
    line = text.replace("\n", " ")
    return line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 3] + "..."
