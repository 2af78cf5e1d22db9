"""Rewriting Parquet files, Excel workbooks and WebDataset's tar files."""

import copy
import io
import json
import tarfile
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from phicap.data.folders import is_image_name
from phicap.data.readers.embedded import photo_key
from phicap.data.readers.workbook import row_texts
from phicap.data.rewriting.selection import (
    MODEL_LABELLED,
    Row,
    Selection,
    rewritten_cells,
    rewritten_record,
)
from phicap.data.shards.tar import TEXT_SUFFIXES, sample_key, tar_files
from phicap.data.structure import Shape, Structure

ROWS_PER_GROUP = 1000  # Each may hold a photo, and a group is in memory at once.
Sample = dict[str, bytes]
"""The files that share a key, by their names."""


def write_parquet(source: Path, target: Path, structure: Structure, selection: Selection) -> None:
    """Writes the selected rows. Only the captions' columns pass through Python, so types stay."""
    import pyarrow
    from pyarrow import parquet

    with parquet.ParquetFile(source) as file:
        schema = file.schema_arrow
        own_names = tuple(schema.names)
        for name in selection.added_columns:
            if name not in own_names:
                kind = pyarrow.bool_() if name == MODEL_LABELLED else pyarrow.string()
                schema = schema.append(pyarrow.field(name, kind))
        with parquet.ParquetWriter(target, schema) as writer:
            for batch in file.iter_batches(ROWS_PER_GROUP):
                columns = structure.columns[own_names]
                changed = {*(own_names[at] for at in columns.captions), *selection.added_columns}
                rows = [rewritten_record(row, columns, selection) for row in batch.to_pylist()]
                kept = batch.filter(pyarrow.array([row is not None for row in rows]))
                arrays = [
                    pyarrow.array([row[field.name] for row in rows if row], field.type)
                    if field.name in changed
                    else kept[field.name]
                    for field in schema
                ]
                if kept.num_rows:
                    writer.write_batch(pyarrow.record_batch(arrays, schema=schema))


def write_workbook(source: Path, target: Path, structure: Structure, selection: Selection) -> None:
    """Writes every sheet's values. Formulas give their last saved values, as rows have moved."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    def cell(sheet: Any, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # Or a text that starts with = would become a formula.
        return text

    written = openpyxl.Workbook(write_only=True)
    with source.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = list(map(list, sheet.iter_rows(values_only=True)))
            if shape := structure.shapes.get(sheet.title):
                rows = list(_sheet_rows(rows, shape, selection))
            new_sheet = written.create_sheet(sheet.title)
            for row in rows:
                new_sheet.append([cell(new_sheet, value) for value in row])
    written.save(target)


def _sheet_rows(rows: list[list[Any]], shape: Shape, selection: Selection) -> Iterator[list[Any]]:
    """Yields a sheet's title and header, and then its selected rows."""
    width = max(len(row_texts(row)) for row in rows[max(shape.start - 1, 0) :])
    titles = _padded([title.strip() for title in shape.header], width)
    added = [name for name in selection.added_columns if any(titles) and name not in titles]
    titles += added
    for number, cells in enumerate(rows[: shape.start], 1):
        yield [*_padded(cells, width), *added] if number == shape.start else cells
    for cells in rows[shape.start :]:
        if row_texts(cells) in ([], shape.header):
            continue
        rewritten, row = rewritten_cells(_padded(cells, len(titles)), shape.columns, selection)
        if row.is_written:
            yield row.noted_cells(rewritten, titles)


def _padded(cells: list[Any], width: int) -> list[Any]:
    return [*cells, *[None] * width][:width]


def write_tar(source: Path, target: Path, structure: Structure, selection: Selection) -> None:
    """Writes the samples that keep a caption, each with all its files."""
    with tarfile.open(target, "w") as archive:
        for _, files in groupby(tar_files(source), lambda file: sample_key(file[0].name)):
            entries = {entry.name: (entry, content) for entry, content in files}
            sample = {name: content for name, (_, content) in entries.items()}
            for name, content in _sample(sample, structure, selection).items():
                entry = copy.copy(entries[name][0])
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


def _sample(sample: Sample, structure: Structure, selection: Selection) -> Sample:
    """Returns a sample with only the selected captions, or an empty one if it has none of them."""
    photos = [{"bytes": sample[name], "path": name} for name in filter(is_image_name, sample)]
    keys = [photo_key(photo, []) for photo in photos]
    text_file = next((name for name in sample if name.lower().endswith(TEXT_SUFFIXES)), None)
    record_file = next((name for name in sample if name.lower().endswith(".json")), None)
    text = sample[text_file].decode("utf-8-sig", "surrogateescape") if text_file else ""
    record = _record_in(sample[record_file]) if record_file else {}
    key = structure.named.caption or "caption"
    is_in_text = text_file and not (structure.named.caption and record_file)
    before = text if is_in_text else record.get(key)
    after = Row(selection, keys).cell(before)
    if after is None:
        return {}
    rewritten = dict(sample)
    if after != before:
        # img2dataset stores a caption in both files, and the two must not come to differ.
        if text_file and text.strip() == str(before).strip():
            rewritten[text_file] = after.encode()
        if record_file and str(record.get(key)).strip() == str(before).strip():
            value = after.strip() if isinstance(after, str) else after
            rewritten[record_file] = json.dumps(record | {key: value}).encode()
    return rewritten


def _record_in(content: bytes) -> dict[str, Any]:
    """Returns a sample's JSON object. Where the caption is in the text, it may be anything."""
    try:
        record = json.loads(content)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
