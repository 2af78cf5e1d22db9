"""`caption --report`: each photo with its caption, and what the model weighed for it."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from phicap.reports.page import bytes_per_photo, data_url, place_in_percent, thumbnail, write_page
from phicap.text.caption import Caption
from phicap.utils.sharing import short_paths

DARKEST = 200  # The opacity, out of 255, of the shade over a patch that has no heat.


class Entry(NamedTuple):
    """What the page shows of one photo. The template unpacks the fields in this order."""

    name: str
    photo: str | None
    caption: Caption
    spans: list[tuple[str, int | None]]
    """The caption's text in pieces, each with its place among the phrases, if it is one."""
    places: list[tuple[float, float, float, float] | None]
    """Each phrase's left, top, width and height, in percent of the photo."""
    shades: list[str | None]
    """Each phrase's heat map, as the URL of a picture to lay over the photo."""


def write_captions_page(
    path: Path, model: str, captions: Sequence[tuple[str, Caption]], errors: Sequence[str]
) -> None:
    names = short_paths(photo for photo, _ in captions)
    entries = (
        _entry(name, photo, caption, len(captions))
        for name, (photo, caption) in zip(names, captions, strict=True)
    )
    (model,) = short_paths([model])
    values = {"model": model, "count": len(captions), "entries": entries, "errors": errors}
    write_page(path, "captions.html", **values)


def _entry(name: str, photo: str, caption: Caption, photos_on_page: int) -> Entry:
    return Entry(
        name=name,
        photo=thumbnail(photo, bytes_per_photo(photos_on_page)),
        caption=caption,
        spans=list(marked(caption)),
        places=list(_places(caption)),
        shades=_shades(caption),
    )


def marked(caption: Caption) -> Iterator[tuple[str, int | None]]:
    """Yields the caption's text in pieces, each with its place among the phrases, or None.

    A word that was written from regions is marked with the phrase that it came from. Otherwise
    the phrases themselves are marked, and the caption lists them in the order of its text.
    """
    text = caption.text
    if caption.words:
        marks = [(words, at) for words, at in caption.pieces() if at is not None]
    else:
        marks = [(phrase.text, at) for at, phrase in enumerate(caption.phrases) if phrase.used]
    done = 0
    for words, at in marks:
        if found := _find(text, words, done):
            yield text[done : found.start()], None
            yield found[0], at
            done = found.end()
    yield text[done:], None


def _find(text: str, phrase: str, start: int) -> re.Match[str] | None:
    """Finds `phrase` as whole words from `start` on. Its punctuation and case may differ."""
    words = " ?".join(map(re.escape, phrase.split(" ")))
    return re.compile(rf"(?<!\w){words}(?:(?<!\w)|(?!\w))", re.IGNORECASE).search(text, start)


def _shades(caption: Caption) -> list[str | None]:
    return [_shade(np.array(phrase.heat)) if phrase.heat else None for phrase in caption.phrases]


def _shade(heat: np.ndarray) -> str:
    """Returns the URL of a picture with a pixel for each patch, darker where it is colder.

    The browser enlarges it smoothly.
    """
    opacity = DARKEST * (1 - np.sqrt(heat / heat.max()))
    pixels = np.stack([np.zeros_like(heat), opacity], axis=2).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", optimize=True)
    return data_url("image/png", file.getvalue())


def _places(caption: Caption) -> Iterator[tuple[float, float, float, float] | None]:
    """Yields each phrase's place in percent of the photo, or None if it has no box."""
    for phrase in caption.phrases:
        if phrase.box and caption.size:
            yield place_in_percent(phrase.box, caption.size)
        else:
            yield None
