"""Excel's `.xlsx`: one sheet of captions, or a sheet for each split."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

from phicap.data.listing import Listing, NotCaptions, Unreadable
from phicap.data.readers.columns import FIX, ColumnNames, find_columns, listed
from phicap.data.readers.rows import names_image
from phicap.data.readers.table import (
    TITLE_LINES,
    add_row,
    chosen_tables,
    headerless,
    trimmed,
)
from phicap.data.splits import split_of_file
from phicap.data.structure import Shape, Structure
from phicap.errors import PhicapError, first_line
from phicap.utils.limits import MAX_CAPTION_FILE_BYTES, require_size

Rows = list[list[str]]


def read_workbook(path: Path, named: ColumnNames, is_test: bool) -> Listing:
    sheets = _sheets(path)
    shapes = {}
    unclear = []
    for title, rows in sheets.items():
        if named.table in (None, title):
            is_test_sheet = is_test or split_of_file(title) == "test"
            try:
                shapes[title] = _shape(rows, path, title, named, is_test_sheet)
            except NotCaptions as error:
                if split_of_file(title):  # Passing over it would quietly change the splits.
                    raise
                unclear.append(error)
    if not shapes and unclear:
        raise unclear[0]
    listing = Listing(path, Structure("workbook"))
    for title, split in chosen_tables(list(shapes or sheets), named, path).items():
        listing.structure.shapes[title] = shapes[title]
        _, header, columns, start = shapes[title]
        listing.columns = listing.columns or f"sheet {title!r}; {columns.described(header)}"
        for number, cells in enumerate(sheets[title][start:], start + 1):
            if cells and cells != header:
                cells += [""] * (len(header) - len(cells))
                add_row(listing, f"sheet {title!r}, row {number}", cells, columns, split)
    return listing


def _shape(rows: Rows, path: Path, title: str, named: ColumnNames, is_test: bool) -> Shape:
    """Returns a sheet's header and columns, and raises `NotCaptions` if it is no caption table."""
    top = rows[:TITLE_LINES]
    names_only = None
    for at, cells in enumerate(top):
        if any(map(names_image, cells)):
            break
        place = f"{path}, sheet {title!r}, row {at + 1}"
        if columns := find_columns(cells, filter(None, rows[at + 1 :]), named, place):
            if columns.captions:
                return Shape("", cells, columns, at + 1)
            names_only = Shape("", cells, columns, at + 1)
    if is_test and names_only and not named.caption:
        return names_only
    with_row_above = ((at, "", row, top[at - 1] if at > 0 else []) for at, row in enumerate(top))
    if shape := headerless(with_row_above, path):
        return shape
    first = listed(next(filter(None, top), [])) or "nothing"
    raise NotCaptions(f"{path}: sheet {title!r} starts with {first}.\n{FIX}")


def _sheets(path: Path) -> dict[str, Rows]:
    """Returns each sheet's rows as text, by title. A formula gives its last saved value."""
    import openpyxl

    try:
        with ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        require_size(unpacked, MAX_CAPTION_FILE_BYTES, f"{path}, unpacked,")
        # openpyxl warns of styles that it does not know.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs misstate them.
                rows = sheet.iter_rows(values_only=True)
                sheets[sheet.title] = list(map(row_texts, rows))
            return sheets
    except PhicapError:
        raise
    except Exception as error:  # A damaged workbook raises nearly anything.
        raise Unreadable(
            f"Cannot read {path} as a workbook: {first_line(error)}. Save its table as CSV."
        ) from error


def row_texts(row: Iterable[object]) -> list[str]:
    return trimmed(["" if cell is None else str(cell) for cell in row])
