"""The token files of Flickr8k and Flickr30k: `NAME#NUMBER`, a tab, and a caption."""

import re
from pathlib import Path

from phicap.data.listing import Listing
from phicap.data.readers.rows import names_image
from phicap.errors import PhicapError
from phicap.text.tokens import has_words

# A spreadsheet may quote both fields. No token or score depends on a caption's quotes.
LINE = re.compile(r'"?(?P<name>[^\t]+?)#\d+"?(?:[\s,;]\s*(?P<caption>[^\t]*))?')
# Stricter, because "Player #7" may stand in a title or in a table's caption.
FIRST_LINE = re.compile(r'[^\t,;|]*[^\s,;|]#\d+"?[\s,;]|[^\t]*\S#\d+"?\t')


def first_token_line(lines: list[str]) -> int | None:
    """What stands above it is a title, unless it names an image and so is a broken line."""
    first = next((at for at, line in enumerate(lines) if FIRST_LINE.match(line.lstrip())), None)
    above = (at for at in range(first or 0) if any(map(names_image, lines[at].split())))
    return next(above, first)


def read_tokens(lines: list[str], first: int, path: Path) -> Listing:
    listing = Listing(path)
    for number, line in enumerate(lines[first:], first + 1):
        if match := LINE.fullmatch(line.strip()):
            listing.add(f"line {number}", match["name"], [match["caption"] or ""])
        elif has_words(line):
            raise PhicapError(
                f"{path}, line {number}: expected two columns, NAME#NUMBER and a caption, "
                f"but found {line[:120]!r}."
            )
    return listing
