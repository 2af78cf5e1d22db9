"""Parquet, as Hugging Face exports a data set: in shards, with the photos inside."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from phicap.data.captions import problem
from phicap.data.listing import Listing
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.embedded import whole_shards
from phicap.data.readers.json_tables import read_records
from phicap.data.shards.index import index_of
from phicap.data.shards.members import DamagedShard, Embedded
from phicap.data.shards.parquet import is_list, opened, photo_columns
from phicap.data.shards.paths import PHOTO_COLUMNS
from phicap.data.structure import Structure

SHARD = re.compile(r"(?P<stem>.*-)\d{5}-of-(?P<count>\d{5}).*\.parquet|\d{4,5}\.parquet")
ROWS_PER_BATCH = 1024


def shard_set(path: Path) -> tuple[object, ...]:
    """Returns a key that all shards of one table share."""
    match = SHARD.fullmatch(path.name)
    return (path.parent, *match.groups()) if match else (path,)


def read_parquet(path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a Parquet file, and the other shards of its table that lie beside it."""
    shards = [path]
    match = SHARD.fullmatch(path.name)
    # With `data.version=1`, a file that is numbered as img2dataset numbers them stands alone.
    is_alone = named.version == 1 and re.fullmatch(r"\d{5}", path.stem)
    if match and path.is_file() and not is_alone:
        table = shard_set(path)
        shards = sorted(file for file in path.parent.iterdir() if shard_set(file) == table)
    listing = Listing(path, Structure("parquet", named, shards=shards))
    if match and match["count"] and len(shards) != int(match["count"]):
        listing.problems.append(
            f"Of the {int(match['count'])} shards of {path}, {len(shards)} are here"
        )
    return read_records(_rows(listing), listing, named, None, is_test)


def _rows(listing: Listing) -> Iterator[tuple[str, object]]:
    has_several = len(listing.structure.shards) > 1
    without_photo = []
    for shard in whole_shards(listing):
        try:
            rows = _records(shard, listing.structure.named)
        except DamagedShard as damage:
            listing.leave_out(damage)
            continue
        prefix = f"{shard.name}, " if has_several else ""
        for number, row in enumerate(rows, 1):
            if row is None:
                without_photo.append(f"{prefix}row {number}")
            else:
                yield f"{prefix}row {number}", row
    listing.problems += problem("Rows without a photo, which are left out", without_photo)


def _records(shard: Path, named: ColumnNames) -> Iterator[dict[str, object] | None]:
    """Returns a shard's rows, with None for those that lack their photo, as failed downloads do.

    The photos are not read, since the index has all that is needed.
    """
    with opened(shard) as file:
        schema = file.schema_arrow
        with_photos = photo_columns(schema)
        others = file.read([name for name in schema.names if name not in with_photos])
        count = file.metadata.num_rows
    photos = defaultdict(list)
    for member in index_of(shard).members():
        photo = Embedded(shard, member) if member.digest else {"path": member.stored_name}
        photos[member.row, member.column].append(photo)
    with_lists = {name for name in with_photos if is_list(schema.field(name).type)}
    names = schema.names
    wanted = [named.image] if named.image else PHOTO_COLUMNS
    needed = [name for name in with_photos if name in wanted]

    def record(row: int, cells: dict[str, object]) -> dict[str, object] | None:
        if needed and not any((row, name) in photos for name in needed):
            return None
        for name in with_photos:
            found = photos.get((row, name), [])
            cells[name] = found if name in with_lists else next(iter(found), None)
        return {name: cells[name] for name in names}

    batches = others.to_batches(ROWS_PER_BATCH)
    rows = (row for batch in batches for row in batch.to_pylist())
    return map(record, range(count), rows if others.num_columns else iter(dict, None))
