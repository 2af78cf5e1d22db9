"""JSON with a record or a key for each image, as Hugging Face's `metadata.jsonl` has."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from phicap.data.folders import is_image_name
from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.cells import is_flagged
from phicap.data.readers.columns import FIX, ROWS_LOOKED_AT, ColumnNames, find_columns, listed
from phicap.data.readers.table import add_row, chosen_tables
from phicap.data.splits import split_of_file
from phicap.data.structure import JsonForm, Structure
from phicap.errors import PhicapError

Records = Iterable[tuple[str, object]]
"""Records, each after its place in the file, as in "line 3"."""
MAPPING = "each key is an image"


def read_records(
    records: Records, listing: Listing, named: ColumnNames, split: str | None, is_test: bool
) -> Listing:
    """Adds the records to `listing`, and returns it. They go to `split` unless they name one."""
    records = iter(records)
    keys = None
    columns = None
    first = list(islice(records, ROWS_LOOKED_AT))
    for place, record in chain(first, records):
        where = f"{listing.source}, {place}"
        # A fault before the first image may only mean that this is no caption file.
        error = PhicapError if listing.images else NotCaptions
        if not isinstance(record, dict):
            raise error(f'{where}: not a JSON object, as in {{"file_name": …, "text": …}}.')
        if keys != list(record):
            keys = list(record)
            rows = ([row.get(key) for key in keys] for _, row in first if isinstance(row, dict))
            columns = find_columns(keys, rows, named, where)
        if columns is None or not (columns.captions or is_test or split == "test"):
            raise error(f"{where}: its keys are {listed(keys or [])}.\n{FIX}")
        listing.columns = listing.columns or columns.described(keys or [])
        listing.structure.columns[tuple(record)] = columns
        if not is_flagged(record, listing, where):
            add_row(listing, place, list(record.values()), columns, split)
    return listing


def read_json_tables(content: object, path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a list of records, a mapping from images to captions, or either under a key."""
    listing = _read_tables(content, path, named, is_test)
    listing.structure.has_bare_captions = _has_bare_captions(content, listing.structure.forms)
    return listing


def _read_tables(content: object, path: Path, named: ColumnNames, is_test: bool) -> Listing:
    listing = Listing(path, Structure("json", named))
    forms = listing.structure.forms
    if isinstance(content, dict) and any(map(is_image_name, content)):
        listing.columns = "" if isinstance(next(iter(content.values())), dict) else MAPPING
    records = _records(content, named)
    if records is not None:
        forms[None] = _form(content)
        return read_records(records, listing, named, None, is_test)
    if isinstance(content, dict) and _are_records(content, named):
        forms[None] = "by_number"
        return read_records(content.items(), listing, named, None, is_test)
    if isinstance(content, dict):
        wrapped = {key: _records(value, named, f"{key}, ") for key, value in content.items()}
        tables = [key for key, table in wrapped.items() if table is not None]
        for key, split in chosen_tables(tables, named, path).items():
            forms[key] = _form(content[key])
            read_records(wrapped[key] or (), listing, named, split, is_test)
        if not tables and all(_is_captions(value, named) for value in content.values()):
            forms[None] = "by_image"
            listing.by_ids = True
            listing.columns = MAPPING
            read_records(_mapped(content, named), listing, named, None, is_test=False)
    if not listing.images:
        raise NotCaptions(
            f"{path} is not COCO captions, a Karpathy split file, a list of records, or an object "
            "from images to captions."
        )
    return listing


def _form(table: Any) -> JsonForm:
    """Returns the form of a table that `_records` has read."""
    if isinstance(table, list):
        return "list"
    if any(map(is_image_name, table)):
        return "by_image"
    return "by_column" if rows_of_columns(table) is not None else "one_record"


def _has_bare_captions(content: Any, forms: Mapping[str | None, JsonForm]) -> bool:
    keys = [key for key, form in forms.items() if form == "by_image"]
    mappings = [content if key is None else content[key] for key in keys]
    return any(not isinstance(value, dict) for table in mappings for value in table.values())


def _are_records(content: Mapping[str, Any], named: ColumnNames) -> bool:
    """Says whether each value names its own photo, so that the keys only number the rows."""
    first: Any = next(iter(content.values()), {})
    if named.table or any(map(split_of_file, content)) or not _has_captions(first, named):
        return False
    return any(isinstance(value, str) and is_image_name(value) for value in first.values())


def _is_captions(value: object, named: ColumnNames) -> bool:
    """Says whether a key with this value may be an image, as in `{"kite": {"caption": …}}`."""
    if isinstance(value, dict):
        return _has_captions(value | {named.image or "file_name": "photo.jpg"}, named)
    return isinstance(value, str | list | None)


def _records(content: object, named: ColumnNames, prefix: str = "") -> Records | None:
    """Returns a table's records, or None if `content` is no table.

    `prefix` names the key that wraps it, if any. Under such a key, only a table of images counts.
    """
    if isinstance(content, dict) and any(map(is_image_name, content)):
        return _mapped(content, named)
    if isinstance(content, dict):
        content = _transposed(content, named)
    if not isinstance(content, list):
        return None
    if prefix and not (content and _has_captions(content[0], named, or_only_images=True)):
        return None
    return ((f"{prefix}record {number}", record) for number, record in enumerate(content, 1))


def _transposed(content: Mapping[str, Any], named: ColumnNames) -> list[object] | None:
    """Returns the records of a table that pandas has stored by columns, or of a single row.

    Returns None if `content` is neither.
    """
    rows = rows_of_columns(content)
    if rows is None:
        is_row = any(isinstance(cell, str) and is_image_name(cell) for cell in content.values())
        return [content] if is_row and _has_captions(content, named) else None
    return [*rows] if rows and _has_captions(rows[0], named) else None


def rows_of_columns(content: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the rows of an object whose values are columns of one length, or else None."""
    columns = [
        list(column.values()) if isinstance(column, dict) else column for column in content.values()
    ]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return None
    return [dict(zip(content, row, strict=True)) for row in zip(*columns, strict=True)]


def _has_captions(record: object, named: ColumnNames, or_only_images: bool = False) -> bool:
    """Says whether a record has an image and captions or, with `or_only_images`, a file name."""
    if not isinstance(record, dict):
        return False
    try:
        columns = find_columns(list(record), [list(record.values())], named, "")
    except PhicapError:  # Reading it will ask which column is meant.
        return True
    names_one = any(is_image_name(str(value).strip("[]'")) for value in record.values())
    return bool(columns and (columns.captions or (or_only_images and names_one)))


def _mapped(content: Mapping[str, Any], named: ColumnNames) -> Iterator[tuple[str, object]]:
    """Yields a record for each key of a mapping from images to a caption, a list or a record."""
    for name, value in content.items():
        yield name, mapped_record(name, value, named)


def mapped_record(name: str, value: object, named: ColumnNames) -> dict[str, Any]:
    """Returns the record that a mapping's key and value stand for. The value's keys come first."""
    record = value if isinstance(value, dict) else {named.caption or "caption": value}
    return record | {named.image or "file_name": name}
