"""`caption --report`: each photo with its caption, and what the model weighed for it."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from phicap.reports.page import data_url, place_in_percent, thumbnail, write_page
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import tokenize
from phicap.utils.sharing import short_paths

DARKEST = 200  # Of 255.


class Entry(NamedTuple):
    name: str
    photo: str | None
    caption: Caption
    spans: list[tuple[str, int | None]]
    """The caption's text in pieces, each with its place among the phrases, if it is one."""
    places: list[tuple[float, float, float, float] | None]
    """Each phrase's left, top, width and height, in percent of the photo."""
    shades: list[str | None]


def write_captions_page(
    path: Path, model: str, captions: Sequence[tuple[str, Caption]], errors: Sequence[str]
) -> None:
    names = short_paths(photo for photo, _ in captions)
    entries = (
        Entry(name, thumbnail(photo, len(captions)), x, [*marked(x)], [*_places(x)], _shades(x))
        for name, (photo, x) in zip(names, captions, strict=True)
    )
    (model,) = short_paths([model])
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


def _shades(caption: Caption) -> list[str | None]:
    return [_shade(np.array(phrase.heat)) if phrase.heat else None for phrase in caption.phrases]


def _shade(heat: np.ndarray) -> str:
    """A pixel for each patch, darker where it is colder. The browser enlarges it smoothly."""
    opacity = DARKEST * (1 - np.sqrt(heat / heat.max()))
    pixels = np.stack([np.zeros_like(heat), opacity], axis=2).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", optimize=True)
    return data_url("image/png", file.getvalue())


def _places(caption: Caption) -> Iterator[tuple[float, float, float, float] | None]:
    for phrase in caption.phrases:
        yield phrase.box and caption.size and place_in_percent(phrase.box, caption.size)
