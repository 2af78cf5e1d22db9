"""Parquet, as Hugging Face exports a data set: in shards, with the photos inside."""

import re
from collections.abc import Iterator
from pathlib import Path

from phicap.data.listing import Listing, Unreadable
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.json_tables import read_records
from phicap.data.structure import Structure
from phicap.errors import PhicapError, first_line

SHARD = re.compile(r"(?P<stem>.*-)\d{5}-of-(?P<count>\d{5}).*\.parquet|\d{4}\.parquet")
ROWS_PER_BATCH = 64  # Each may hold a photo.


def shard_set(path: Path) -> tuple[object, ...]:
    """Returns a key that all shards of one table share."""
    match = SHARD.fullmatch(path.name)
    return (path.parent, *match.groups()) if match else (path,)


def read_parquet(path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a Parquet file, and the other shards of its table that lie beside it."""
    shards = [path]
    match = SHARD.fullmatch(path.name)
    if match and path.is_file():
        table = shard_set(path)
        shards = sorted(file for file in path.parent.iterdir() if shard_set(file) == table)
    listing = Listing(path, Structure("parquet", named, shards=shards))
    if match and match["count"] and len(shards) != int(match["count"]):
        listing.problems.append(
            f"Of the {int(match['count'])} shards of {path}, {len(shards)} are here"
        )
    return read_records(_rows(shards), listing, named, None, is_test)


def _rows(shards: list[Path]) -> Iterator[tuple[str, object]]:
    import pyarrow
    from pyarrow import parquet

    for shard in shards:
        prefix = f"{shard.name}, " if len(shards) > 1 else ""
        try:
            with parquet.ParquetFile(shard) as file:
                batches = file.iter_batches(ROWS_PER_BATCH)
                rows = (row for batch in batches for row in batch.to_pylist())
                yield from ((f"{prefix}row {number}", row) for number, row in enumerate(rows, 1))
        except (pyarrow.ArrowException, OSError) as error:
            kind = PhicapError if prefix else Unreadable
            raise kind(f"Cannot read {shard} as Parquet: {first_line(error)}") from error
