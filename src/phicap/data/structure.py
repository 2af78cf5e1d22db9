"""How a caption file is built, as its reader found it. `rewriting` writes it back from this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from phicap.data.readers.columns import ColumnNames, Columns

Kind = Literal[
    "table",
    "tokens",
    "spaced",
    "json",
    "json_lines",
    "coco",
    "karpathy",
    "parquet",
    "workbook",
    "tar",
    "sidecars",
]
JsonForm = Literal["list", "by_image", "by_number", "by_column", "one_record"]
"""A JSON table is a list of records, an object with a key for each image, row or column, or one
record alone."""


class Shape(NamedTuple):
    """How a table is laid out."""

    separator: str
    header: list[str]
    columns: Columns
    start: int
    """The first line below the header, from 0."""


@dataclass
class Structure:
    """Each kind of file fills in only the fields that concern it."""

    kind: Kind
    named: ColumnNames = field(default_factory=ColumnNames)
    shapes: dict[str, Shape] = field(default_factory=dict)
    """The shape of each sheet that was read, by title. A text table's title is empty."""
    columns: dict[tuple[str, ...], Columns] = field(default_factory=dict)
    """The columns of a record, by its keys."""
    forms: dict[str | None, JsonForm] = field(default_factory=dict)
    """The JSON tables that were read, by the key that wraps each, or None for the whole file."""
    has_bare_captions: bool = False
    """Whether a JSON object gives an image its captions directly, and not in a record."""
    shards: list[Path] = field(default_factory=list)
    damaged: list[Path] = field(default_factory=list)
    """The shards that cannot be read. They are not among `shards`."""
    sidecars: dict[str, str] = field(default_factory=dict)
    """Each photo's text file. Both are relative to the data set's folder."""
