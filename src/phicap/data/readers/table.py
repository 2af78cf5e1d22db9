"""Tables with a row for each image or caption, and CSV and TSV as people save them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers import kaggle
from phicap.data.readers.cells import FLAGS, captions_in, is_flagged
from phicap.data.readers.columns import FIX, ColumnNames, Columns, find_columns, is_photo, listed
from phicap.data.readers.embedded import add_photo
from phicap.data.readers.rows import image_name, names_image, row_at, rows_of
from phicap.data.splits import SPLIT_NAMES, split_named, split_of_file
from phicap.errors import PhicapError
from phicap.text.shapes import is_prose
from phicap.text.tokens import has_words

SEPARATORS = "\t|;,"  # The least likely in a caption first.
NUMBER = re.compile(r"\d+")
TITLE_LINES = 50  # A header is looked for among these.


class Shape(NamedTuple):
    separator: str
    header: list[str]
    columns: Columns
    start: int
    """The first line below the header, from 0."""


def chosen_tables(names: list[str], named: ColumnNames, path: Path) -> dict[str, str | None]:
    """Of a file's several tables, the only one or one for each split, with that split."""
    if named.table:
        if named.table not in names:
            raise NotCaptions(
                f"{path} has no table {named.table!r}, but: {listed(names) or 'none'}."
            )
        return {named.table: None}
    splits = {name: SPLIT_NAMES.get(name.lower()) or split_of_file(name) for name in names}
    if len(names) < 2:
        return {name: "test" if splits[name] == "test" else None for name in names}
    if not all(splits.values()):
        raise PhicapError(
            f"{path}: the captions may be in any of {listed(names)}. Choose one with data.table."
        )
    return splits


def add_row(
    listing: Listing,
    place: str,
    cells: Sequence[object],
    columns: Columns,
    split: str | None = None,
) -> None:
    where, image = f"{listing.source}, {place}", cells[columns.image]
    captions = [x for at in columns.captions for x in captions_in(cells[at], listing, where)]
    if len(captions) > 1:  # Images need not fill every column.
        captions = list(filter(str.strip, captions))
    if columns.split is not None:
        split = split_named(str(cells[columns.split] or ""), where) or split
    listing.rivals = columns.rivals
    if isinstance(image, list) and image[1:] and all(isinstance(name, str) for name in image):
        listing.add_views(place, list(map(image_name, image)), captions, split)
        return
    if isinstance(image, list):
        if len(image) != 1:
            raise PhicapError(f"{where}: a caption needs one image, and this has {len(image)}.")
        (image,) = image
    if is_photo(image):
        add_photo(listing, place, image, cells, captions, split)
    else:
        name = image.get("path") if isinstance(image, dict) else image
        added = listing.add(place, image_name("" if name is None else str(name)), captions, split)
        if columns.id is not None and cells[columns.id] is not None:
            own = str(cells[columns.id]).strip()
            added.listed_id = own if added.listed_id in (None, own) else ""


def find_header(lines: list[str], path: Path, named: ColumnNames, is_test: bool) -> Shape | None:
    """The first line that names both columns. Whatever stands above it is a title."""
    names_only = None
    for at in range(min(len(lines), TITLE_LINES)):
        rows = {separator: row_at(lines, at, separator) for separator in SEPARATORS}
        if any(names_image(cell) for cells, _ in rows.values() for cell in cells):
            break
        for separator, (cells, used) in rows.items():
            if not _could_be_header(cells, next(_filled_rows(lines, separator, at + used), [])):
                continue
            below = _filled_rows(lines, separator, at + used)
            if columns := find_columns(cells, below, named, f"{path}, line {at + 1}"):
                if columns.captions:
                    return Shape(separator, trimmed(cells), columns, at + used)
                is_wider = not names_only or len(cells) >= len(names_only.header)
                if is_wider and not any(map(is_prose, cells)):
                    names_only = Shape(separator, trimmed(cells), columns, at + used)
    return names_only if is_test and not named.caption else None


def _filled_rows(lines: list[str], separator: str, start: int) -> Iterator[list[str]]:
    return (row for _, row in rows_of(lines, separator, start) if any(map(str.strip, row)))


def _could_be_header(cells: list[str], next_row: list[str]) -> bool:
    """A title, or a header cut at the wrong separator, is one long cell.

    A line that begins with `S_001`, above one that begins with `S_002`, is a row like that one.
    """
    first, below = ("".join(row[:1]).strip().partition(" ")[0] for row in (cells, next_row))
    if first != below and NUMBER.sub("0", first) == NUMBER.sub("0", below):
        return False
    filled = [cell for cell in cells if cell.strip()]
    return len(filled) > 1 or not any(x in "".join(filled).strip() for x in SEPARATORS)


def headerless(rows: Iterable[tuple[int, str, list[str], list[str]]], path: Path) -> Shape | None:
    """Only a file name and one text, beside numbers and a split, can be told apart unnamed.

    `rows` has each way to cut the first lines: its place, separator, cells, and the cells above.
    """
    for at, separator, cells, above in rows:
        cells, above = [cell.strip() for cell in trimmed(cells)], trimmed(above)
        images = [place for place, cell in enumerate(cells) if names_image(cell)]
        if len(cells) < 2 or not images:
            continue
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
    return None


def find_headerless(lines: list[str], path: Path) -> Shape | None:
    rows = (
        (at, separator, row_at(lines, at, separator)[0], lines[at - 1].split(separator) * (at > 0))
        for at in range(min(len(lines), TITLE_LINES))
        for separator in SEPARATORS
    )
    return headerless(rows, path)


def read_table(lines: list[str], shape: Shape, path: Path) -> Listing:
    listing, columns, width = Listing(path), shape.columns, len(shape.header)
    listing.columns = columns.described(shape.header)
    kaggles_number = kaggle.number_column(shape.header) if columns.captions else None
    has_flags = any(flag in shape.header for flag in FLAGS)
    for number, cells in rows_of(lines, shape.separator, shape.start):
        if kaggles_number is not None:
            cells = kaggle.mended(cells, kaggles_number, columns.captions[0])
        filled, place = trimmed(cells), f"line {number}"
        if not any(map(has_words, filled)) or filled == shape.header:  # Files may be joined.
            continue
        if len(filled) > width or _lacks_its_caption(cells, columns):
            raise PhicapError(
                f"{path}, {place}: expected {width} cells, but found {len(filled)} in "
                f"{lines[number - 1][:80]!r}.\nPut double quotes around a caption that holds "
                f"{shape.separator!r} or a line break."
            )
        cells += [""] * (width - len(cells))
        if (breaks := "".join(cells).count("\n")) and not names_image(cells[columns.image]):
            _refuse_swallowed_rows(lines[number : number + breaks], shape, f"{path}, {place}")
        if not (
            has_flags and is_flagged(dict(zip(shape.header, cells, strict=False)), listing, place)
        ):
            add_row(listing, place, cells, columns)
    if kaggles_number is not None and shape.separator == ",":
        listing.problems += kaggle.cut_captions(lines)
    return listing


def _refuse_swallowed_rows(below: list[str], shape: Shape, where: str) -> None:
    """Where images go by ids, a further line of a caption and a row of its own can look alike."""
    for cells in (line.split(shape.separator) for line in below):
        if len(cells) >= len(shape.header) and len(cells[shape.columns.image].split()) == 1:
            raise PhicapError(
                f"{where}: a quote opens here and closes only {len(below)} lines below, and those "
                "look like rows of their own. Close it, or join the caption's lines."
            )


def _lacks_its_caption(cells: list[str], columns: Columns) -> bool:
    """A name alone on a line is an image that waits for its caption, which is no fault."""
    is_a_name = len(cells) == 1 and (names_image(cells[0]) or " " not in cells[0].strip())
    return len(cells) <= min(columns.captions, default=0) and not is_a_name


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
