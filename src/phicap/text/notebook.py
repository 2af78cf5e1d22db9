"""How results draw themselves in a notebook. All text is escaped."""

from collections.abc import Sequence
from html import escape

# These classes keep a notebook from typesetting "$5 or $6" as mathematics.
NO_MATH = "tex2jax_ignore mathjax_ignore"


def table_html(
    cells: Sequence[Sequence[str]], above: Sequence[str] = (), below: Sequence[str] = ()
) -> str:
    """Returns a table as HTML, with bold lines `above` it and notes `below`.

    The first row of `cells` is the header. A table with no other row is left out.
    """
    table = ""
    if len(cells) > 1:
        header = _row_html(cells[0], "th")
        body = "".join(_row_html(row, "td") for row in cells[1:])
        table = f"<table>{header}{body}</table>"
    title = "".join(f"<p><b>{escape(line)}</b></p>" for line in above)
    notes = "".join(f"<p>{escape(line)}</p>" for line in below)
    return f'<div class="{NO_MATH}">{title}{table}{notes}</div>'


def _row_html(row: Sequence[str], tag: str) -> str:
    cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"
