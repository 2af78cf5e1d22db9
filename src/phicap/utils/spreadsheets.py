"""Keeping users' text from being run as a formula when a CSV file is opened in a spreadsheet."""

from phicap.utils.terminal import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def as_label(cell: str) -> str:
    """Returns a cell on one line, with a quote in front if it starts like a formula."""
    line = printable(" ".join(cell.split()))
    return f"'{line}" if line.startswith(FORMULA_STARTS) else line


def as_data(caption: str) -> str:
    """Returns a caption with a space in front if it starts like a formula.

    A quote would become part of a data set's caption, whereas readers of captions drop a space.
    """
    return f" {caption}" if caption.startswith((*FORMULA_STARTS, "\t", "\r")) else caption
