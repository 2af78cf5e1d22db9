"""Telling a caption file's format, and reading it."""

from pathlib import Path
from typing import Any

from phicap.data.folders import is_image_name
from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.coco import read_coco
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.flickr import first_token_line, read_tokens
from phicap.data.readers.imagefolder import read_mapping, read_records
from phicap.data.readers.karpathy import read_karpathy, without_tokens
from phicap.data.readers.table import find_header, headerless, read_table
from phicap.files import parse_json, read_text
from phicap.limits import MAX_CAPTION_FILE_BYTES

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".token", ".json", ".jsonl")
BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
TITLE_LINES = 50  # A header is looked for among these.
LONGEST_TITLE = 2**16


def read_listing(path: Path, named: ColumnNames, is_test: bool = False) -> Listing:
    """A file of the test split may name images and give no captions."""
    suffix = path.suffix.lower()
    if suffix in BINARY_SUFFIXES:
        raise NotCaptions(f"{path} is not text. Save its table as CSV, in UTF-8.")
    text = read_text(path, MAX_CAPTION_FILE_BYTES)
    if suffix == ".json" or (suffix == ".jsonl" and text.lstrip().startswith("[")):
        listing = _from_json(parse_json(text, path, hook=without_tokens), path, named, is_test)
    elif suffix == ".jsonl":
        lines = ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        records = ((f"line {n}", parse_json(line, path, n)) for n, line in lines)
        listing = read_records(records, path, named, is_test)
    else:
        listing = _from_lines(text.split("\n"), path, named, is_test)
    if not listing.images:
        raise NotCaptions(f"{path} holds no captions.")
    return listing


def _from_lines(lines: list[str], path: Path, named: ColumnNames, is_test: bool) -> Listing:
    top = [line[:LONGEST_TITLE] for line in lines[:TITLE_LINES]]
    shape = find_header(top, path, named, is_test)
    if shape is None and (first := first_token_line(top)) is not None:
        return read_tokens(lines, first, path)
    return read_table(lines, shape or headerless(top, path), path)


def _from_json(content: Any, path: Path, named: ColumnNames, is_test: bool) -> Listing:
    if isinstance(content, dict) and isinstance(images := content.get("images"), list):
        first = images[0] if images and isinstance(images[0], dict) else {}
        if "annotations" not in content and ("sentences" in first or "id" not in first):
            return read_karpathy(images, path)
    if isinstance(content, dict) and content.keys() & {"images", "annotations"}:
        return read_coco(content, path)
    if isinstance(content, dict) and any(map(is_image_name, content)):
        return read_mapping(content, path, named)
    if isinstance(content, list):
        records = ((f"record {number}", record) for number, record in enumerate(content, 1))
        return read_records(records, path, named, is_test)
    raise NotCaptions(
        f"{path} is not COCO captions, a Karpathy split file, a list of records, or an object "
        "from file names to captions."
    )
