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
        photo=thumbnail(photo, photos_on_page),
        caption=caption,
        spans=list(marked(caption)),
        places=list(_places(caption)),
        shades=_shades(caption),
    )


def marked(caption: Caption) -> Iterator[tuple[str, int | None]]:
    """Yields the caption's text in pieces, each with its place among the phrases, or None.

    A caption with candidates, as phi-LSTM's has, lists its phrases in the order of the text.
    Regions' phrases come in any order, and of those that start together the longest is marked.
    """
    text = caption.text
    unmarked = {
        at: _as_written(caption, phrase) for at, phrase in enumerate(caption.phrases) if phrase.used
    }
    done = 0
    while unmarked:
        at = min(unmarked) if caption.candidates else _earliest(text, unmarked, done)
        phrase = unmarked.pop(at)
        start = _find(text, phrase, done)
        if start >= 0:
            yield text[done:start], None
            yield phrase, at
            done = start + len(phrase)
    yield text[done:], None


def _earliest(text: str, phrases: dict[int, str], start: int) -> int:
    """Returns the key of the phrase that comes first in `text` from `start` on.

    The longest wins a tie, and phrases that are not in the text come last.
    """

    def order(at: int) -> tuple[bool, int, int]:
        position = _find(text, phrases[at], start)
        return position < 0, position, -len(phrases[at])

    return min(phrases, key=order)


def _as_written(caption: Caption, phrase: Phrase) -> str:
    """Returns the phrase as the caption would spell it. A region's is tokenized first."""
    return phrase.text if caption.candidates else " ".join(tokenize(phrase.text))


def _find(text: str, phrase: str, start: int) -> int:
    """Returns where `phrase` first stands as whole words from `start` on, or else -1."""
    match = re.compile(rf"(?<!\w){re.escape(phrase)}(?:(?<!\w)|(?!\w))").search(text, start)
    return match.start() if match else -1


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
