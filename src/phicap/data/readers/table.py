"""Tables with a row for each image or caption, and CSV and TSV as people save them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from phicap.data.listing import Listing, NotCaptions
from phicap.data.names import clean_name
from phicap.data.readers import kaggle
from phicap.data.readers.cells import FLAGS, captions_in, is_flagged
from phicap.data.readers.columns import (
    FIX,
    ColumnNames,
    Columns,
    aliases_in,
    find_columns,
    is_photo,
    listed,
)
from phicap.data.readers.embedded import add_photo, photo_key
from phicap.data.readers.rows import image_name, names_image, row_at, rows_of
from phicap.data.shards.members import Embedded
from phicap.data.splits import SPLIT_NAMES, split_named, split_of_file
from phicap.data.structure import Shape, Structure
from phicap.errors import PhicapError
from phicap.text.shapes import is_prose
from phicap.text.tokens import has_words

SEPARATORS = "\t|;,"  # The least likely in a caption first.
NUMBER = re.compile(r"\d+")
TITLE_LINES = 50  # A header is looked for among these.


def chosen_tables(names: list[str], named: ColumnNames, path: Path) -> dict[str, str | None]:
    """Chooses which of a file's tables to read, and returns each one's split, or None for it.

    They are the table that the user named, the only table, or one table for each split.
    """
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
    """Adds one row's image and captions to `listing`. It goes to `split` unless it names one."""
    where = f"{listing.source}, {place}"
    image = cells[columns.image]
    captions = [text for at in columns.captions for text in captions_in(cells[at], listing, where)]
    if len(captions) > 1:  # Images need not fill every column.
        captions = list(filter(str.strip, captions))
    if columns.split is not None:
        split = split_named(str(cells[columns.split] or ""), where) or split
    listing.rivals = columns.rivals
    if isinstance(image, list) and len(image) > 1 and all(isinstance(name, str) for name in image):
        listing.add_views(place, list(map(image_name, image)), captions, split)
        return
    if isinstance(image, list):
        if len(image) != 1:
            raise PhicapError(f"{where}: a caption needs one image, and this has {len(image)}.")
        (image,) = image
    if isinstance(image, Embedded):
        add_photo(listing, place, image, cells, captions, split)
    else:
        added = listing.add(place, _name_in(image), captions, split)
        if columns.spare:
            spare = ((title, cells[at]) for title, at in columns.spare if at < len(cells))
            added.aliases = aliases_in(spare)
        if columns.id is not None and cells[columns.id] is not None:
            row_id = str(cells[columns.id]).strip()
            added.listed_id = row_id if added.listed_id in (None, row_id) else ""


def image_keys(cells: Sequence[object], columns: Columns) -> list[str]:
    """Returns the key of each image that `add_row` takes from a row."""
    cell = cells[columns.image]
    images = cell if isinstance(cell, list) else [cell]
    return [
        photo_key(image, cells) if is_photo(image) else clean_name(_name_in(image))
        for image in images
    ]


def _name_in(cell: object) -> str:
    name = cell.get("path") if isinstance(cell, dict) else cell
    return image_name("" if name is None else str(name))


def find_header(lines: list[str], path: Path, named: ColumnNames, is_test: bool) -> Shape | None:
    """Returns a table's shape by the first line that names an image and a caption column, or None.

    Whatever stands above that line is a title. A test split's header may name the image alone.
    """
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
    """Says whether a row may be the header of the row below it.

    A title, or a header cut at the wrong separator, is one long cell. A line that begins with
    `S_001`, above one that begins with `S_002`, is a row like that one.
    """
    first = _first_word(cells)
    below = _first_word(next_row)
    if first != below and NUMBER.sub("0", first) == NUMBER.sub("0", below):
        return False
    filled = [cell for cell in cells if cell.strip()]
    return len(filled) > 1 or not any(mark in "".join(filled).strip() for mark in SEPARATORS)


def _first_word(row: list[str]) -> str:
    return row[0].strip().partition(" ")[0] if row else ""


def headerless(rows: Iterable[tuple[int, str, list[str], list[str]]], path: Path) -> Shape | None:
    """Returns the shape of a table without a header, or None if no row names an image.

    Without names, only a file name and one text, beside numbers and a split, can be told apart.
    `rows` has each way to cut the first lines: its place, separator, cells, and the cells above.
    """
    for at, separator, cells, above in rows:
        cells = [cell.strip() for cell in trimmed(cells)]
        above = trimmed(above)
        images = [place for place, cell in enumerate(cells) if names_image(cell)]
        if len(cells) < 2 or not images:
            continue
        if len(above) >= len(cells):
            raise NotCaptions(f"{path}, line {at}: its columns are {listed(above)}.\n{FIX}")
        splits = [place for place, cell in enumerate(cells) if cell.lower() in SPLIT_NAMES]
        split = splits[0] if splits else None
        others = [place for place in range(len(cells)) if place not in (images[0], split)]
        texts = [place for place in others if cells[place] and not cells[place].isdigit()] or others
        if len(texts) != 1:
            raise NotCaptions(
                f"{path}, line {at + 1}: with no header, it is unclear which of its "
                f"{len(cells)} cells is the caption. Add a line such as image,caption above."
            )
        return Shape(separator, [""] * len(cells), Columns(images[0], texts, split), at)
    return None


def find_headerless(lines: list[str], path: Path) -> Shape | None:
    """Returns the shape of a text table without a header, or None if the lines are no table."""

    def cuts() -> Iterator[tuple[int, str, list[str], list[str]]]:
        for at in range(min(len(lines), TITLE_LINES)):
            for separator in SEPARATORS:
                cells, _ = row_at(lines, at, separator)
                above = lines[at - 1].split(separator) if at > 0 else []
                yield at, separator, cells, above

    return headerless(cuts(), path)


def read_table(lines: list[str], shape: Shape, path: Path) -> Listing:
    columns = shape.columns
    width = len(shape.header)
    structure = Structure("table", shapes={"": shape})
    listing = Listing(path, structure, columns=columns.described(shape.header))
    kaggles_number = kaggle.number_column(shape.header) if columns.captions else None
    has_flags = any(flag in shape.header for flag in FLAGS)
    for number, cells in rows_of(lines, shape.separator, shape.start):
        if kaggles_number is not None:
            cells = kaggle.mended(cells, kaggles_number, columns.captions[0])
        filled = trimmed(cells)
        place = f"line {number}"
        # The header comes again where several files were joined into one.
        if not any(map(has_words, filled)) or filled == shape.header:
            continue
        if len(filled) > width or _lacks_its_caption(cells, columns):
            raise PhicapError(
                f"{path}, {place}: expected {width} cells, but found {len(filled)} in "
                f"{lines[number - 1][:80]!r}.\nPut double quotes around a caption that holds "
                f"{shape.separator!r} or a line break."
            )
        cells += [""] * (width - len(cells))
        breaks = "".join(cells).count("\n")
        if breaks and not names_image(cells[columns.image]):
            _refuse_swallowed_rows(lines[number : number + breaks], shape, f"{path}, {place}")
        if has_flags and is_flagged(dict(zip(shape.header, cells, strict=False)), listing, place):
            continue
        add_row(listing, place, cells, columns)
    if kaggles_number is not None and shape.separator == ",":
        listing.problems += kaggle.cut_captions(lines)
    return listing


def _refuse_swallowed_rows(below: list[str], shape: Shape, where: str) -> None:
    """Raises if the further lines of a quoted cell look like rows of their own.

    Where images go by ids, no file name tells the two apart.
    """
    for cells in (line.split(shape.separator) for line in below):
        if len(cells) >= len(shape.header) and len(cells[shape.columns.image].split()) == 1:
            raise PhicapError(
                f"{where}: a quote opens here and closes only {len(below)} lines below, and those "
                "look like rows of their own. Close it, or join the caption's lines."
            )


def _lacks_its_caption(cells: list[str], columns: Columns) -> bool:
    """Says whether a row ends before its caption's column.

    A name alone on a line is an image that waits for its caption, which is no fault.
    """
    is_a_name = len(cells) == 1 and (names_image(cells[0]) or " " not in cells[0].strip())
    return len(cells) <= min(columns.captions, default=0) and not is_a_name


def trimmed(cells: list[str]) -> list[str]:
    """Returns a row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
