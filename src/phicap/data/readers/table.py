"""CSV and TSV, as people and spreadsheets save them."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers import kaggle
from phicap.data.readers.columns import FIX, ColumnNames, Columns, find_columns, listed
from phicap.data.readers.rows import image_name, names_image, row_at, rows_of
from phicap.data.splits import SPLIT_NAMES, split_named
from phicap.errors import PhicapError
from phicap.text.tokens import has_words

SEPARATORS = "\t|;,"  # The least likely in a caption first.
PRINTED_LIST = re.compile(r"""\s*\[\s*['"].*['"]\s*\]\s*""", re.DOTALL)


class Shape(NamedTuple):
    separator: str
    header: list[str]
    columns: Columns
    start: int
    """The first line below the header, from 0."""


def find_header(lines: list[str], path: Path, named: ColumnNames, is_test: bool) -> Shape | None:
    """The first line that names both columns. Whatever stands above it is a title."""
    names_only = None
    for at in range(len(lines)):
        rows = {separator: row_at(lines, at, separator) for separator in SEPARATORS}
        if any(names_image(cell) for cells, _ in rows.values() for cell in cells):
            break
        for separator, (cells, used) in rows.items():
            if columns := find_columns(cells, named, f"{path}, line {at + 1}"):
                if columns.captions:
                    return Shape(separator, _trimmed(cells), columns, at + used)
                names_only = Shape(separator, _trimmed(cells), columns, at + used)
    return names_only if is_test and not named.caption else None


def headerless(lines: list[str], path: Path) -> Shape:
    """Only a file name and one text, beside numbers and a split, can be told apart unnamed."""
    for at in range(len(lines)):
        for separator in SEPARATORS:
            cells = [cell.strip() for cell in _trimmed(row_at(lines, at, separator)[0])]
            images = [place for place, cell in enumerate(cells) if names_image(cell)]
            if len(cells) < 2 or not images:
                continue
            above = _trimmed(lines[at - 1].split(separator)) if at else []
            if len(above) >= len(cells):
                raise NotCaptions(f"{path}, line {at}: its columns are {listed(above)}.\n{FIX}")
            split = next((x for x, cell in enumerate(cells) if cell.lower() in SPLIT_NAMES), None)
            others = [x for x in range(len(cells)) if x not in (images[0], split)]
            texts = [x for x in others if cells[x] and not cells[x].isdigit()] or others
            if len(texts) != 1:
                raise NotCaptions(
                    f"{path}, line {at + 1}: with no header, it is unclear which of its "
                    f"{len(cells)} cells is the caption. Add a line such as image,caption above."
                )
            return Shape(separator, [""] * len(cells), Columns(images[0], texts, split), at)
    if (first := next(filter(has_words, lines), None)) is None:
        raise NotCaptions(f"{path} holds no captions.")
    raise NotCaptions(
        f"{path} has no header with a column for the image and one for the caption. "
        f"It starts {first[:80]!r}.\n{FIX}"
    )


def read_table(lines: list[str], shape: Shape, path: Path) -> Listing:
    listing, columns, width = Listing(path), shape.columns, len(shape.header)
    kaggles_number = kaggle.number_column(shape.header) if columns.captions else None
    for number, cells in rows_of(lines, shape.separator, shape.start):
        if kaggles_number is not None:
            cells = kaggle.mended(cells, kaggles_number, columns.captions[0])
        filled = _trimmed(cells)
        if not any(map(has_words, filled)) or filled == shape.header:  # Files may be joined.
            continue
        if len(filled) > width or _lacks_its_caption(cells, columns):
            raise PhicapError(
                f"{path}, line {number}: expected {width} cells, but found {len(filled)} in "
                f"{lines[number - 1][:80]!r}.\nPut double quotes around a caption that holds "
                f"{shape.separator!r} or a line break."
            )
        cells += [""] * (width - len(cells))
        captions = [cells[at] for at in columns.captions]
        if len(captions) > 1:  # Images need not fill every column.
            captions = list(filter(str.strip, captions))
        split = "" if columns.split is None else cells[columns.split]
        listing.add(
            f"line {number}",
            image_name(cells[columns.image]),
            [text for cell in captions for text in _texts(cell)],
            split_named(split, f"{path}, line {number}"),
        )
    if kaggles_number is not None and shape.separator == ",":
        listing.problems += kaggle.cut_captions(lines)
    return listing


def _lacks_its_caption(cells: list[str], columns: Columns) -> bool:
    """A name alone on a line is an image that waits for its caption, which is no fault."""
    is_a_name = len(cells) == 1 and (names_image(cells[0]) or " " not in cells[0].strip())
    return len(cells) <= min(columns.captions, default=0) and not is_a_name


def _texts(cell: str) -> list[str]:
    """pandas and Hugging Face print a list of captions into one cell."""
    if PRINTED_LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            # NumPy prints no commas, and Python would join what it prints into one string.
            texts = ast.literal_eval(re.sub(r"""(['"])\s+(['"])(?=\w)""", r"\1,\2", cell.strip()))
            if all(isinstance(text, str) for text in texts):
                return list(texts)
    return [cell]


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
