"""The tables that `phicap caption --output` adds to: CSV, JSON, JSON lines and Parquet."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.data.formats import read_listing
from phicap.data.listing import read_caption_text
from phicap.data.names import coco_number
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.rows import rows_of
from phicap.data.rewriting.selection import MODEL_LABELLED
from phicap.data.rewriting.writing import write_like
from phicap.data.structure import Shape, Structure
from phicap.errors import PhicapError
from phicap.utils.files import replacing
from phicap.utils.spreadsheets import as_data

SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".json", ".jsonl", ".parquet")
Record = dict[str, Any]


@dataclass
class Table:
    """A file's records, each with one image and one caption."""

    path: Path
    records: list[Record]
    columns: list[str]
    image_column: str
    caption_column: str
    structure: Structure | None = None
    """How the file is built, or None if it is new."""

    def append(self, name: str) -> Record:
        """Adds a record for the photo called `name`, and returns it."""
        record: Record = dict.fromkeys(self.columns) | {self.image_column: name}
        if "image_id" in record:
            number = coco_number(name)
            record["image_id"] = int(number) if number else name
        self.records.append(record)
        return record


def is_metadata(path: Path) -> bool:
    """Says whether Hugging Face's `datasets` would take the file for a folder's captions."""
    return path.stem == "metadata"


def read_table(path: Path) -> Table:
    """Returns the table at `path`, or an empty one with the columns that its name calls for."""
    suffix = path.suffix.lower()
    if not path.exists() or not path.stat().st_size:
        if suffix == ".json":
            return Table(path, [], ["image_id", "file_name", "caption"], "file_name", "caption")
        image, caption = ("file_name", "text") if is_metadata(path) else ("image", "caption")
        return Table(path, [], [image, caption], image, caption)
    listing = read_listing(path, ColumnNames(parts="one"))
    structure = listing.structure
    shape = structure.shapes.get("")
    layouts = {tuple(shape.header): shape.columns} if shape else structure.columns
    roles = {
        (names[columns.image], *(names[at] for at in columns.captions))
        for names, columns in layouts.items()
    }
    names = list(next(iter(layouts), ()))
    is_plain = set(structure.forms.items()) <= {(None, "list")} and len(structure.shards) <= 1
    is_named = len(set(names)) == len(names) and not any(image.path for image in listing.images)
    if not (is_plain and is_named and len(roles) == 1 and len(min(roles)) == 2):
        raise PhicapError(
            f"phicap can add captions only to a table with a column of file names and one of "
            f"captions, and {path} is none. Give --output another name."
        )
    image, caption = min(roles)
    return Table(path, _records(path, structure), names, image, caption, structure)


def _records(path: Path, structure: Structure) -> list[Record]:
    if structure.kind == "parquet":
        from pyarrow import parquet

        return list(parquet.read_table(path).to_pylist())
    text = read_caption_text(path, None)
    if structure.kind == "json":
        return list(json.loads(text))
    lines = text.split("\n")
    if structure.kind == "json_lines":
        return [json.loads(line) for line in lines if line.strip()]
    shape = structure.shapes[""]
    rows = (cells for _, cells in rows_of(lines, shape.separator, shape.start) if any(cells))
    return [dict(zip(shape.header, cells, strict=False)) for cells in rows]


def write_table(table: Table) -> None:
    """Replaces the file in one step, so that a job that is killed leaves it whole."""
    for record in table.records:
        record[MODEL_LABELLED] = record.get(MODEL_LABELLED) or False
    suffix = table.path.suffix.lower()
    kind = table.structure.kind if table.structure else None
    with replacing(table.path.resolve()) as scratch:
        if suffix == ".parquet":
            _write_parquet(table, scratch)
            return
        if suffix in SEPARATORS:
            text = _csv(table, table.structure.shapes[""] if table.structure else None)
        elif kind == "json_lines" or (kind is None and suffix == ".jsonl"):
            text = "".join(json.dumps(record) + "\n" for record in table.records)
        else:
            text = json.dumps(table.records, indent=1) + "\n"
        if table.structure:
            write_like(table.path, scratch, text, None)
        else:
            scratch.write_text(text, "utf-8")


def _csv(table: Table, shape: Shape | None) -> str:
    text = io.StringIO()
    if shape:
        title = read_caption_text(table.path, None).split("\n")[: shape.start - 1]
        text.writelines(f"{line}\n" for line in title)
    separator = shape.separator if shape else SEPARATORS[table.path.suffix.lower()]
    columns = list(dict.fromkeys([*table.columns, MODEL_LABELLED]))
    writer = csv.DictWriter(text, columns, delimiter=separator, lineterminator="\n")
    writer.writeheader()
    for record in table.records:
        caption = as_data(record.get(table.caption_column) or "")
        writer.writerow(record | {table.caption_column: caption})
    return text.getvalue()


def _write_parquet(table: Table, target: Path) -> None:
    import pyarrow
    from pyarrow import parquet

    schema = parquet.read_schema(table.path) if table.structure else None
    if schema is not None:
        # A column that waits for its captions has no type yet.
        at = schema.get_field_index(table.caption_column)
        if pyarrow.types.is_null(schema.field(at).type):
            schema = schema.set(at, pyarrow.field(table.caption_column, pyarrow.string()))
        if MODEL_LABELLED not in schema.names:
            schema = schema.append(pyarrow.field(MODEL_LABELLED, pyarrow.bool_()))
    try:
        parquet.write_table(pyarrow.Table.from_pylist(table.records, schema), target)
    except pyarrow.ArrowException as error:
        raise PhicapError(f"The columns of {table.path} cannot hold new rows: {error}") from error
