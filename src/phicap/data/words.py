"""A user's own nouns: `--words`."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from phicap.errors import PhicapError
from phicap.text.tokens import has_words, tokenize
from phicap.utils.files import read_text
from phicap.utils.limits import MAX_NOUN_WORDS, MAX_NOUNS

HEADERS = {"word", "words", "noun", "nouns"}
BULLET = re.compile(r"^([-*•]|\d+[.)])\s+")


def read_words(path: Path) -> tuple[str, ...]:
    """Reads a file of nouns, on lines of their own or between commas, semicolons or tabs."""
    lines = [line for line in read_text(path).splitlines() if not line.lstrip().startswith("#")]
    rows = csv.reader((re.sub("[;\t]", ",", line) for line in lines), skipinitialspace=True)
    cells = [BULLET.sub("", cell.strip()) for row in rows for cell in row]
    # What stands above a header is a title.
    start = next((at + 1 for at, cell in enumerate(cells[:3]) if cell.lower() in HEADERS), 0)
    words = checked_words(cells[start:], path)
    if not words:
        raise PhicapError(f"{path} holds no words. Write one on each line.")
    return words


def checked_words(words: Iterable[str] | str, source: object = "words") -> tuple[str, ...]:
    """Returns the distinct nouns, tidied. Raises if they are too many, or one is too long."""
    given = [words] if isinstance(words, str) else words
    kept = tuple(dict.fromkeys(" ".join(word.split()) for word in given if has_words(word)))
    if len(kept) > MAX_NOUNS:
        raise PhicapError(f"{source} has {len(kept):,} entries, and the limit is {MAX_NOUNS:,}.")
    long = next((word for word in kept if len(tokenize(word)) > MAX_NOUN_WORDS), None)
    if long:
        raise PhicapError(
            f"{source}: {long[:60]!r} has more than {MAX_NOUN_WORDS} words. "
            "Give the name of one thing on each line."
        )
    return kept
