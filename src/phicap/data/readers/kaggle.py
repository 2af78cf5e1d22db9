"""The faults of Kaggle's Flickr30k table. Its Flickr8k table is plain CSV."""

import re

from phicap.data.captions import problem

HEADER = ["image_name", "comment_number", "comment"]
NUMBER_AND_CAPTION = re.compile(r"\s*(\d+)\s{2,}(\S.*)")


def is_flickr30k(header: list[str]) -> bool:
    return [name.strip().lower() for name in header] == HEADER


def mended(cells: list[str]) -> list[str]:
    """One row, of 2199200615.jpg, has spaces in place of its second separator."""
    if len(cells) == 2 and (joined := NUMBER_AND_CAPTION.fullmatch(cells[1])):
        return [cells[0], *joined.groups()]
    return cells


def cut_captions(lines: list[str]) -> list[str]:
    """A common copy with commas has lost all that followed each caption's first comma.

    Flickr30k has a space before every comma, and that is what such a caption ends in.
    """
    ends = ((number, line.rstrip(',"')) for number, line in enumerate(lines, 1))
    cut = [f"line {number}" for number, text in ends if text[-1:] == " " and text[-2:-1].isalnum()]
    return problem("Captions that seem cut off at a comma; the original results.csv has pipes", cut)
