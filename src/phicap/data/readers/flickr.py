"""The token files of Flickr8k and Flickr30k: `NAME#NUMBER`, a tab, and a caption.

Translations put a tag between the two, as in `NAME#en#0`, and many tutorials save only the name.
"""

import re
from pathlib import Path

from phicap.data.listing import Listing
from phicap.data.readers.columns import ColumnNames, listed
from phicap.data.readers.rows import names_image
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.text.tokens import has_words

# A spreadsheet may quote both fields. No token or score depends on a caption's quotes.
LINE = re.compile(
    r'"?(?P<name>[^\t]+?)(?:#(?P<tag>[A-Za-z][\w-]*))?#\d+"?(?:[\s,;]\s*(?P<caption>[^\t]*))?'
)
# The first line must fit a stricter pattern, because "Player #7" may stand in a title or a caption.
FIRST_LINE = re.compile(r'[^\t,;|]*[^\s,;|]#\d+"?[\s,;]|[^\t]*\S#\d+"?\t')
SPACED = re.compile(r"(?P<name>[^\s,;|]+)\s+(?P<caption>[^\t]*)")


def first_token_line(lines: list[str]) -> int | None:
    """Returns the place of a token file's first line, or None if this is no token file.

    What stands above it is a title, unless it names an image and so is a broken line.
    """
    first = next((at for at, line in enumerate(lines) if FIRST_LINE.match(line.lstrip())), None)
    above = (at for at in range(first or 0) if any(map(names_image, lines[at].split())))
    return next(above, first)


def read_tokens(lines: list[str], first: int, path: Path, tag: str | None = None) -> Listing:
    """Reads a token file from line `first` on. `tag` chooses among tagged captions."""
    structure = Structure("tokens", ColumnNames(caption=tag))
    listing = Listing(path, structure, columns="Flickr's token format")
    tags = set()
    for number, line in enumerate(lines[first:], first + 1):
        if match := LINE.fullmatch(line.strip()):
            tags.add(match["tag"] or "")
            if not (tag and match["tag"]) or match["tag"] == tag:
                listing.add(f"line {number}", match["name"], [match["caption"] or ""])
        elif has_words(line):
            raise PhicapError(
                f"{path}, line {number}: expected two columns, NAME#NUMBER and a caption, "
                f"but found {line[:120]!r}."
            )
    if (len(tags) > 1 and not tag) or not listing.images:
        raise PhicapError(
            f"{path}: its captions are tagged {listed(sorted(tags))}. "
            "Choose one with data.caption_column."
        )
    return listing


def read_spaced(lines: list[str], path: Path) -> Listing | None:
    """Reads lines of a name or id, a space and a caption. Returns None if any line is not that."""
    listing = Listing(path, Structure("spaced"), columns="each line's first word is its image")
    for number, line in enumerate(lines, 1):
        if match := SPACED.fullmatch(line.strip()):
            listing.add(f"line {number}", match["name"], [match["caption"]])
        elif line.strip():
            return None
    listing.by_ids = not all(names_image(image.name) for image in listing.images)
    return listing if listing.images else None
