"""A shard's index. It is made by one pass over the shard, and then memory-mapped from the cache."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from phicap.data.shards.members import DamagedShard, Member
from phicap.data.shards.parquet import list_parquet, parquet_photos, read_from_parquet
from phicap.data.shards.tar import list_tar, read_from_tar
from phicap.data.table import text_at, text_column
from phicap.utils.files import cache_folder, cache_key, file_status, make_once, synced
from phicap.utils.kept import read_table, write_table
from phicap.utils.progress import in_batches
from phicap.utils.views import Mapped

VERSION = 1  # Raise it when an index's content changes: it is part of the cache key.
SUFFIXES = (".tar", ".parquet")
TEXT_FIELDS = ("name", "stored_name", "column")
BYTES_WORTH_PROCESSES = 100_000_000


class ShardIndex:
    """Its rows are sorted by name."""

    def __init__(self, shard: Path, file: Path) -> None:
        table = read_table(file)
        self.shard = shard
        self._columns = {field: table[field] for field in Member._fields}
        self._names = Mapped(lambda row: text_at(self._columns["name"], row), range(len(table)))
        self._unpacked = file.with_suffix(".photos")

    def members(self) -> list[Member]:
        """Returns all members, in the order that they have in the shard."""
        members = map(self._member, range(len(self._names)))
        return sorted(members, key=lambda member: (member.offset, member.row, member.item))

    def photo(self, name: str) -> Member | None:
        row = bisect_left(self._names, name)
        if row == len(self._names) or self._names[row] != name:
            return None
        member = self._member(row)
        return member if member.digest else None

    def read(self, member: Member) -> bytes:
        if _is_tar(self.shard):
            return read_from_tar(self.shard, member)
        if not self._unpacked.exists():
            return read_from_parquet(self.shard, member)
        with self._unpacked.open("rb") as file:
            file.seek(member.offset)
            return file.read(member.size)

    def allow_any_order(self) -> None:
        """Copies a Parquet shard's photos into one file of the cache. A tar file needs nothing."""
        if not _is_tar(self.shard):
            make_once(self._unpacked, self._unpack)

    def _unpack(self) -> None:
        with synced(self._unpacked) as file:
            file.writelines(content for _, content in parquet_photos(self.shard))

    def _member(self, row: int) -> Member:
        values = (
            text_at(column, row) if field in TEXT_FIELDS else column[row].as_py()
            for field, column in self._columns.items()
        )
        return Member._make(values)


def is_shard_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def index_of(shard: Path) -> ShardIndex:
    """Returns a shard's index, or raises `DamagedShard`."""
    file = _index_file(shard)
    make_once(file, lambda: _write_index(shard, file))
    return ShardIndex(shard, file)


def index_all(shards: Sequence[Path]) -> dict[Path, DamagedShard]:
    """Indexes the shards that are new, several at once. Returns the damaged ones' errors."""
    from phicap.utils.parallel import in_processes

    damaged = {}
    new = []
    for shard in shards:
        try:
            file = _index_file(shard)
        except DamagedShard as damage:
            damaged[shard] = damage
            continue
        if not file.exists():
            new.append((shard, file))
    size = sum(shard.stat().st_size for shard, _ in new)
    outcomes = in_processes(_damage_in_indexing, new, len(new) > 1 and size > BYTES_WORTH_PROCESSES)
    for _, outcome in zip(in_batches(new, 1, "indexing", "shards"), outcomes, strict=True):
        if outcome:
            damaged[outcome.shard] = outcome
    return damaged


def _is_tar(shard: Path) -> bool:
    return shard.suffix.lower() == ".tar"


def _index_file(shard: Path) -> Path:
    try:
        status = file_status(shard.resolve())
    except OSError as error:
        raise DamagedShard(shard, str(error.strerror)) from error
    return cache_folder("shards") / f"{cache_key(VERSION, status.hex())}.arrow"


def _damage_in_indexing(job: tuple[Path, Path]) -> DamagedShard | None:
    """Writes a shard's index. A damaged shard gets none, and so is tried again the next time."""
    shard, file = job
    try:
        make_once(file, lambda: _write_index(shard, file))
    except DamagedShard as damage:
        return damage
    return None


def _write_index(shard: Path, file: Path) -> None:
    import pyarrow

    members = sorted(list_tar(shard) if _is_tar(shard) else list_parquet(shard))
    columns = {}
    for field in Member._fields:
        values = [getattr(member, field) for member in members]
        columns[field] = text_column(values) if field in TEXT_FIELDS else pyarrow.array(values)
    write_table(file, pyarrow.record_batch(columns))
