"""`caption --report`: each photo with its caption, and what the model weighed for it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from phicap.reports.page import thumbnail, write_page
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import tokenize


class Entry(NamedTuple):
    name: str
    photo: str | None
    caption: Caption
    spans: list[tuple[str, int | None]]
    """The caption's text in pieces, each with its place among the phrases, if it is one."""
    places: list[tuple[float, float, float, float] | None]
    """Each phrase's left, top, width and height, in percent of the photo."""


def write_captions_page(
    path: Path, model: str, captions: Sequence[tuple[str, Caption]], errors: Sequence[str]
) -> None:
    entries = (
        Entry(name, thumbnail(name, len(captions)), x, list(marked(x)), list(_places(x)))
        for name, x in captions
    )
    values = {"model": model, "count": len(captions), "entries": entries, "errors": errors}
    write_page(path, "captions.html", **values)


def marked(caption: Caption) -> Iterator[tuple[str, int | None]]:
    """A phi-LSTM's phrases follow each other. Of regions that overlap, the longest is marked."""
    text, done = caption.text, 0
    left = {at: _as_written(caption, x) for at, x in enumerate(caption.phrases) if x.used}
    while found := [(_find(text, x, done), at) for at, x in left.items()]:
        if caption.candidates:
            start, at = found[0]
        else:
            start, at = min(found, key=lambda x: (x[0] < 0, x[0], -len(left[x[1]])))
        phrase = left.pop(at)
        if start >= 0:
            yield text[done:start], None
            yield phrase, at
            done = start + len(phrase)
    yield text[done:], None


def _as_written(caption: Caption, phrase: Phrase) -> str:
    return phrase.text if caption.candidates else " ".join(tokenize(phrase.text))


def _find(text: str, phrase: str, start: int) -> int:
    """As whole words."""
    found = re.compile(rf"(?<!\w){re.escape(phrase)}(?:(?<!\w)|(?!\w))").search(text, start)
    return found.start() if found else -1


def _places(caption: Caption) -> Iterator[tuple[float, float, float, float] | None]:
    for phrase in caption.phrases:
        if phrase.box and caption.size:
            left, top, right, bottom = (
                100 * edge / side for edge, side in zip(phrase.box, caption.size * 2, strict=True)
            )
            yield round(left, 1), round(top, 1), round(right - left, 1), round(bottom - top, 1)
        else:
            yield None
