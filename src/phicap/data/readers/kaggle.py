"""The faults of Kaggle's Flickr30k table. Its Flickr8k table is plain CSV."""

import re

from phicap.data.captions import problem
from phicap.data.readers.columns import column_key

NUMBER_AND_CAPTION = re.compile(r"\s*(\d+)\s{2,}(\S.*)")


def number_column(header: list[str]) -> int | None:
    """Returns the place of the column `comment_number`, or None if the table is not Kaggle's."""
    keys = list(map(column_key, header))
    return keys.index("commentnumber") if "commentnumber" in keys else None


def mended(cells: list[str], number: int, caption: int) -> list[str]:
    """Returns a row with its number and caption apart, given the places of their columns.

    One row, that of 2199200615.jpg, has spaces in place of the separator after its number.
    """
    row = cells + [""] * (max(number, caption) + 1 - len(cells))
    if row[caption].strip():
        return cells
    joined = NUMBER_AND_CAPTION.fullmatch(row[number])
    if not joined:
        return cells
    row[number], row[caption] = joined.groups()
    return row


def cut_captions(lines: list[str]) -> list[str]:
    """Returns a note on the captions that seem cut off, or an empty list if none does.

    A common copy with commas has lost all that followed each caption's first comma. Flickr30k has a
    space before every comma, so such a caption ends in a space.
    """
    ends = ((number, line.rstrip(',"')) for number, line in enumerate(lines, 1))
    cut = [f"line {number}" for number, text in ends if text[-1:] == " " and text[-2:-1].isalnum()]
    return problem("Captions that seem cut off at a comma; the original results.csv has pipes", cut)
