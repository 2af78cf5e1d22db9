"""Cutting a table's lines into cells, whether or not its writer knew of quoting."""

import csv
from collections.abc import Iterator

from phicap.data.folders import is_image_name

MAX_LINES_IN_CELL = 200


def rows_of(lines: list[str], separator: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yields each row from `start` on, after the number of the line where it begins."""
    while start < len(lines):
        cells, used = row_at(lines, start, separator)
        yield start + 1, cells
        start += used


def row_at(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """Returns the cells of the row that begins at line `start`, and how many lines it takes."""
    bare = lines[start].split(separator)
    if '"' not in lines[start]:
        return bare, 1
    ahead = range(start, min(start + MAX_LINES_IN_CELL, len(lines)))
    texts = (lines[at].rstrip(" ") + "\n" for at in ahead)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:  # As in `"Stop" on a sign`: the quotes belong to the caption.
        return bare, 1
    # A quote that is never closed must not swallow the rows below it.
    below = lines[start + 1 : start + reader.line_num]
    if any(map(names_image, bare)):
        cells_below = (cell for line in below for cell in line.split(separator))
        if any(map(names_image, cells_below)):
            return bare, 1
    return cells, reader.line_num


def image_name(cell: str) -> str:
    """Returns the name in a cell, without stray quotes or a token file's `#0`."""
    name = cell.strip().strip('"')
    before, _, number = name.rpartition("#")
    return before if number.isdigit() and is_image_name(before) else name


def names_image(cell: str) -> bool:
    return is_image_name(image_name(cell))
