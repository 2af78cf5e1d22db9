"""How results draw themselves in a notebook. All text is escaped."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phicap.text.caption import Caption

NO_MATH = "tex2jax_ignore mathjax_ignore"  # Or a notebook would typeset "$5 or $6".


def table_html(
    cells: Sequence[Sequence[str]], above: Sequence[str] = (), below: Sequence[str] = ()
) -> str:
    """The first row is the header. A table with no other row is left out."""
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(cells), cells, strict=False)
    )
    table = f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>" if cells[1:] else ""
    title = "".join(f"<p><b>{escape(line)}</b></p>" for line in above)
    notes = "".join(f"<p>{escape(line)}</p>" for line in below)
    return f'<div class="{NO_MATH}">{title}{table}{notes}</div>'


def caption_html(caption: "Caption") -> str:
    rows = [(x.text, f"{x.score:.2f}", x.fate) for x in caption.candidates or caption.phrases]
    texts = [each.text for each in (caption, *caption.alternatives)]
    notes = [] if caption.confidence is None else [confidence_note(caption)]
    return table_html([("phrase", "score", "fate"), *rows], above=texts, below=notes)


def confidence_note(caption: "Caption") -> str:
    return f"{'unsure, ' if caption.unsure else ''}confidence {caption.confidence:.2f}"
