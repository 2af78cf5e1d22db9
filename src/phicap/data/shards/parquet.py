"""Lists the photos in a Parquet shard's cells, and reads one of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import TYPE_CHECKING, Any

from phicap.data.shards.members import DamagedShard, Member, digest_of, plain_name
from phicap.errors import first_line
from phicap.utils.files import file_status

if TYPE_CHECKING:
    from pyarrow import ChunkedArray, DataType, Schema
    from pyarrow.parquet import ParquetFile

ROWS_PER_BATCH = 64  # Each may hold a photo.
GROUPS_KEPT = 2
_READING = Lock()


@contextmanager
def opened(shard: Path) -> Iterator["ParquetFile"]:
    """Opens a shard. An error in reading it within the block becomes `DamagedShard`."""
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(shard) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise DamagedShard(shard, first_line(error)) from error


def photo_columns(schema: "Schema") -> list[str]:
    """Returns the columns that hold bytes, plainly or as Hugging Face stores photos."""
    return [field.name for field in schema if _holds_bytes(field.type)]


def is_list(kind: "DataType") -> bool:
    from pyarrow import types

    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _holds_bytes(kind: "DataType") -> bool:
    from pyarrow import types

    if is_list(kind) or types.is_dictionary(kind):
        return not is_list(kind.value_type) and _holds_bytes(kind.value_type)
    if types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return bool(types.is_binary(kind) or types.is_large_binary(kind))


def list_parquet(shard: Path) -> Iterator[Member]:
    return (member for member, _ in parquet_photos(shard))


def parquet_photos(shard: Path) -> Iterator[tuple[Member, bytes]]:
    """Yields each photo with its content, column by column.

    A cell that only names a file gives a member without a digest.
    """
    offset = 0
    with opened(shard) as file:
        for column in photo_columns(file.schema_arrow):
            batches = file.iter_batches(ROWS_PER_BATCH, columns=[column], use_threads=False)
            cells = (cell for batch in batches for cell in batch[0].to_pylist())
            for row, cell in enumerate(cells):
                for item, (stored_name, content) in enumerate(_photos_in(cell)):
                    name = _name(column, row, item, stored_name)
                    digest = None if content is None else digest_of(content)
                    stored = name, stored_name, offset, len(content or b""), digest
                    yield Member(*stored, column=column, row=row, item=item), content or b""
                    offset += len(content or b"")


def _name(column: str, row: int, item: int, stored_name: str) -> str:
    """Returns a name such as `image/17/dog.jpg`, for the photo in row 17 of the column `image`."""
    place = f"{row + 1}-{item + 1}" if item else row + 1
    return plain_name(f"{column}/{place}/{PurePosixPath(plain_name(stored_name)).name}")


def _photos_in(cell: Any) -> list[tuple[str, bytes | None]]:
    """Returns the stored name and the content of each photo in a cell."""
    photos = [photo for photo in (cell if isinstance(cell, list) else [cell]) if photo is not None]
    return [
        (str(photo.get("path") or ""), photo["bytes"]) if isinstance(photo, dict) else ("", photo)
        for photo in photos
    ]


def read_from_parquet(shard: Path, member: Member) -> bytes:
    """Parquet gives a whole group of rows at once, so this is quick only for photos in order."""
    with _READING:
        status = file_status(shard)
        row = member.row
        for group, size in enumerate(_group_sizes(shard, status)):
            if row < size:
                cell = _group(shard, status, group, member.column)[row].as_py()
                return _photos_in(cell)[member.item][1] or b""
            row -= size
    raise DamagedShard(shard, f"it has no row {member.row + 1}")


@lru_cache(GROUPS_KEPT)
def _group_sizes(shard: Path, status: bytes) -> list[int]:
    with opened(shard) as file:
        return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


@lru_cache(GROUPS_KEPT)
def _group(shard: Path, status: bytes, group: int, column: str) -> "ChunkedArray":
    with opened(shard) as file:
        return file.read_row_group(group, [column], use_threads=False)[0]
