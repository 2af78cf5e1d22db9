"""Telling a caption file's format, and reading it."""

import json
import re
from pathlib import Path
from typing import Any

from phicap.data.content import accepted
from phicap.data.listing import Listing, NotCaptions, Unreadable, read_caption_text
from phicap.data.readers.coco import is_coco, read_coco
from phicap.data.readers.columns import FIX, ColumnNames
from phicap.data.readers.flickr import first_token_line, read_spaced, read_tokens
from phicap.data.readers.json_tables import read_json_tables, read_records
from phicap.data.readers.karpathy import is_karpathy, read_karpathy, without_tokens
from phicap.data.readers.parquet import read_parquet
from phicap.data.readers.table import TITLE_LINES, find_header, find_headerless, read_table
from phicap.data.readers.tar_shards import read_tar_shards
from phicap.data.readers.workbook import read_workbook
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.text.tokens import has_words
from phicap.utils.files import parse_json

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".token", ".json", ".jsonl")
BINARY_READERS = {".parquet": read_parquet, ".tar": read_tar_shards, ".xlsx": read_workbook}
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
SUFFIXES = (*TEXT_SUFFIXES, *BINARY_READERS, *UNREAD_SUFFIXES)
LONGEST_TITLE = 2**16
JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")


def read_listing(
    path: Path, named: ColumnNames, is_test: bool = False, encoding: str | None = None
) -> Listing:
    """Reads a caption file of any known format.

    `is_test` says that it is of the test split, which may name images and give no captions.
    """
    suffix = path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise NotCaptions(f"phicap does not read {path}. Save its table as CSV, or as .xlsx.")
    if suffix in BINARY_READERS:
        listing = BINARY_READERS[suffix](path, named, is_test)
    elif suffix in (".json", ".jsonl"):
        listing = from_json(read_caption_text(path, encoding), path, named, is_test)
    else:
        listing = _from_lines(read_caption_text(path, encoding).split("\n"), path, named, is_test)
    if not listing.images:
        raise NotCaptions(f"{path} holds no captions.")
    return accepted(listing, named)


def _from_lines(lines: list[str], path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a text as the first that fits: a table, a token file, or names with a caption each."""
    top = [line[:LONGEST_TITLE] for line in lines[: 4 * TITLE_LINES]]
    shape = find_header(top, path, named, is_test)
    if shape is None:
        first_token = first_token_line(top[:TITLE_LINES])
        if first_token is not None:
            return read_tokens(lines, first_token, path, named.caption)
        shape = find_headerless(top, path)
    if shape is not None:
        return read_table(lines, shape, path)
    if listing := read_spaced(lines, path):
        return listing
    start = next(filter(has_words, top), None)
    if start is None:
        raise NotCaptions(f"{path} holds no captions.")
    raise NotCaptions(
        f"{path} has no header with a column for the image and one for the caption. "
        f"It starts {start[:80]!r}.\n{FIX}"
    )


def from_json(text: str, path: Path, named: ColumnNames, is_test: bool = False) -> Listing:
    """Reads JSON that is one value, or a record on each line, whatever the file's suffix."""
    if JSON_LINES.match(text) or (path.suffix.lower() == ".jsonl" and text.lstrip()[:1] != "["):
        records = (
            (f"line {number}", parse_json(line, path, number))
            for number, line in enumerate(text.split("\n"), 1)
            if line.strip()
        )
        listing = Listing(path, Structure("json_lines", named))
        return read_records(records, listing, named, None, is_test)
    try:
        content: Any = parse_json(text, path, hook=without_tokens)
    except PhicapError as error:
        if isinstance(error.__cause__, json.JSONDecodeError):
            raise Unreadable(str(error)) from error
        raise
    if isinstance(content, dict) and not named.table:
        if is_karpathy(content):
            return read_karpathy(content["images"], path)
        if is_coco(content):
            return read_coco(content, path, named)
    return read_json_tables(content, path, named, is_test)
