"""Hugging Face's `metadata.jsonl`, and other JSON with a record or a key for each image."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.columns import FIX, ColumnNames, find_columns, listed
from phicap.data.splits import split_named
from phicap.errors import PhicapError


def read_records(
    records: Iterable[tuple[str, object]], path: Path, named: ColumnNames, is_test: bool
) -> Listing:
    """Each record comes with its place in the file, as in "line 3"."""
    listing, keys, columns = Listing(path), None, None
    for place, record in records:
        where, error = f"{path}, {place}", PhicapError if listing.images else NotCaptions
        if not isinstance(record, dict):
            raise error(f'{where}: not a JSON object, as in {{"file_name": …, "text": …}}.')
        if keys != list(record):
            keys = list(record)
            columns = find_columns(keys, named, where)
        if columns is None or not (columns.captions or is_test):
            raise error(f"{where}: its keys are {listed(keys or [])}.\n{FIX}")
        values = list(record.values())
        split = "" if columns.split is None else _text(values[columns.split], where)
        captions = [text for at in columns.captions for text in _texts(values[at], where)]
        listing.add(place, _text(values[columns.image], where), captions, split_named(split, where))
    return listing


def read_mapping(content: Mapping[str, Any], path: Path, named: ColumnNames) -> Listing:
    """From file names to a caption, a list of them, or a record."""
    key = named.image or "file_name"
    records = (
        (
            name,
            (value if isinstance(value, dict) else {named.caption or "text": value}) | {key: name},
        )
        for name, value in content.items()
    )
    return read_records(records, path, named, is_test=False)


def _texts(value: object, where: str) -> list[str]:
    return [_text(each, where) for each in (value if isinstance(value, list) else [value])]


def _text(value: object, where: str) -> str:
    if isinstance(value, dict | list):
        raise PhicapError(f"{where}: expected text, but found {str(value)[:60]}.")
    return "" if value is None else str(value)
