"""Which of a table's columns, or of a record's keys, hold the image, captions and split."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from phicap.errors import PhicapError, some

# The likeliest first. Names are compared in lower case, without spaces and punctuation.
IMAGE = (
    "filename imagefilename imagefile imagename imagepath imgname imgpath imgfile filepath image "
    "images img file path photo picture imageid imgid name id"
).split()
# Of two in one line, neither is likelier. Each may have a number, as in `caption_2`.
CAPTION = (
    "caption captions imagecaption",
    "text sentence sentences raw",
    "description comment prompt alttext alt",
)
SPLIT = "split partition subset set".split()
FIX = "Rename them `image` and `caption`, or set data.image_column and data.caption_column."


class ColumnNames(NamedTuple):
    """Those that the user named."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None


class Columns(NamedTuple):
    image: int
    captions: list[int]
    split: int | None


def find_columns(header: Sequence[str], named: ColumnNames, place: str) -> Columns | None:
    """None if no column names the image. A test split's table may have no captions."""
    keys = list(map(column_key, header))
    image = _first(keys, [column_key(named.image)] if named.image else IMAGE)
    if image is None:
        return None
    captions = _captions(header, keys, named.caption, place)
    split = _first(keys, [column_key(named.split)] if named.split else SPLIT)
    if named.split and split is None and captions:
        raise PhicapError(f"{place} has no column {named.split!r}, but: {listed(header)}.")
    return Columns(image, captions, split)


def listed(header: Sequence[str]) -> str:
    return some([repr(name.strip()[:30]) for name in header if name.strip()], 8)


def _captions(header: Sequence[str], keys: list[str], named: str | None, place: str) -> list[int]:
    if named and column_key(named) in keys:
        return [at for at, key in enumerate(keys) if key == column_key(named)]
    unnumbered = [key.rstrip("0123456789") for key in keys]
    for names in [[column_key(named)]] if named else map(str.split, CAPTION):
        found = [at for at, key in enumerate(unnumbered) if key in names]
        if len({unnumbered[at] for at in found}) > 1:
            raise PhicapError(
                f"{place}: the captions may be in any of {listed([header[at] for at in found])}. "
                "Choose one with data.caption_column."
            )
        if found:
            return found
    return []


def _first(keys: list[str], names: list[str]) -> int | None:
    return next((keys.index(name) for name in names if name in keys), None)


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
