"""Tables of text for a terminal and a notebook."""

from collections.abc import Sequence
from html import escape


def printable(text: str) -> str:
    """Return the text with control characters escaped, so that they cannot act on a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def as_text(title: str, rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table as aligned text under a title. The first row is the heading."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([printable(title), *lines])


def _html_text(text: str) -> str:
    # Notebooks read $...$ as mathematics.
    return escape(printable(text)).replace("$", "<span>$</span>")


def as_html_paragraph(text: str) -> str:
    return f"<p>{_html_text(text)}</p>"


def as_html(title: str, rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, row: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_html_text(cell)}</{tag}>" for cell in row) + "</tr>"

    head, body = line("th", rows[0]), "".join(line("td", row) for row in rows[1:])
    caption = f"<caption>{_html_text(title)}</caption>"
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"
