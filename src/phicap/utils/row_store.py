"""A cache with one row an image: a memory-mapped table that only grows."""

import logging
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from phicap.errors import PhicapError
from phicap.utils import ranks
from phicap.utils.files import job_lock, writing
from phicap.utils.progress import in_batches

KEY_BYTES = 16
ENTRY = struct.Struct(f"<{KEY_BYTES}sI")  # A row's key, and its CRC-32.
Table = tuple[NDArray[Any], NDArray[np.intp]]
"""An array of rows, and the number of each image's row in it."""
Make = Callable[[list[list[int]]], Iterable[Mapping[int, NDArray[Any]]]]
"""A function that makes rows. It takes batches of places among the keys.

For each batch it gives the rows by their places, and leaves out those that it cannot make.
"""

log = logging.getLogger(__name__)


class RowStore:
    """Stores rows of one type under keys, for several jobs and ranks at once.

    Row `i` of the rows file belongs to entry `i` of `keys.bin`. If a key has several rows, the last
    counts. A batch's rows reach the disk before its keys, so a stop at any moment costs one batch.
    """

    def __init__(self, folder: Path, row: np.dtype[Any], file: str, batch: int = 16) -> None:
        self.folder = folder
        self._row = row
        self._batch = batch
        self._keys = folder / "keys.bin"
        self._rows = folder / file
        self._sound: dict[bytes, int] = {}
        """The row of each key whose row is known to match its checksum."""
        self._damaged: set[int] = set()
        self._entries = bytearray()
        """`keys.bin` as it was when `_sound` was last brought up to date."""

    def fill(
        self,
        keys: Sequence[bytes],
        start: Callable[[int], Make],
        label: str,
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        """Makes and stores the rows that `keys` lack.

        If any are missing, `start` is told how many, and returns the function that makes them. All
        ranks make rows and call `before_write`, and the first rank writes them.
        """
        if self.missing(keys):
            with ranks.first_holds(self._lock):
                # Another job may have added to it while this one waited.
                missing = ranks.on_first(lambda: self._missing(keys))
                if missing:
                    self._extend(keys, missing, start(len(missing)), label, before_write)
        self._sound = ranks.on_first(lambda: self._sound)

    def missing(self, keys: Sequence[bytes]) -> set[bytes]:
        """Returns the keys whose rows are not stored, or are damaged."""
        return ranks.on_first(lambda: set(self._missing(keys)))

    def add(self, rows: Mapping[bytes, NDArray[Any]]) -> None:
        """Stores rows that are made already, as while another store was filled.

        Every rank calls this with the rows that it has made.
        """
        together = self._gathered(rows)
        if together:
            with ranks.first_holds(self._lock):
                ranks.on_first(partial(self._write, together))

    def table(self, keys: Sequence[bytes]) -> Table:
        """Returns the stored rows, and the number of each key's row. Call `fill` first."""
        rows = np.array([self._sound[key] for key in keys], np.intp)
        if len(rows) == 0:
            return np.empty(0, self._row), rows
        if ranks.rank() and not self._rows.exists():
            raise PhicapError(f"{self._rows} is not here. Set PHICAP_CACHE to a shared folder.")
        return np.memmap(self._rows, self._row, mode="r", shape=int(rows.max()) + 1), rows

    def _lock(self) -> FileLock:
        """Returns the store's lock, not yet taken, and logs it if another job holds it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = job_lock(self.folder / "lock")
        try:
            with lock.acquire(blocking=False):
                pass
        except Timeout:
            log.info("Waiting for another job that is writing to %s.", self.folder)
        return lock

    def _whole_rows(self) -> int:
        """Returns how many rows are complete in both files."""
        if not (self._keys.exists() and self._rows.exists()):
            return 0
        entries = self._keys.stat().st_size // ENTRY.size
        return min(entries, self._rows.stat().st_size // self._row.itemsize)

    def _read_entries(self) -> None:
        """Reads `keys.bin`, and forgets the rows' places if the table was deleted or remade."""
        count = self._whole_rows()
        entries = self._keys.read_bytes()[: count * ENTRY.size] if count else b""
        if not entries.startswith(self._entries):
            self._sound = {}
            self._damaged = set()
        self._entries = bytearray(entries)

    def _missing(self, keys: Sequence[bytes]) -> dict[bytes, int]:
        """Returns the keys without a sound row, each with its place in `keys`.

        A row that has matched its checksum is not checked again.
        """
        self._read_entries()
        wanted = {key: place for place, key in enumerate(keys) if key not in self._sound}
        if not wanted or not self._entries:
            return wanted
        entries = enumerate(ENTRY.iter_unpack(self._entries))
        stored = {key: (row, crc) for row, (key, crc) in entries if key in wanted}
        size = self._row.itemsize
        damaged_before = len(self._damaged)
        with self._rows.open("rb") as rows:
            for key, (row, crc) in stored.items():
                rows.seek(row * size)
                if zlib.crc32(rows.read(size)) == crc:
                    self._sound[key] = row
                    del wanted[key]
                else:
                    self._damaged.add(row)
        newly_damaged = len(self._damaged) - damaged_before
        if newly_damaged:
            log.warning("%s is damaged. %d of its rows are made again.", self._rows, newly_damaged)
        return wanted

    def _extend(
        self,
        keys: Sequence[bytes],
        missing: dict[bytes, int],
        make: Make,
        label: str,
        before_write: Callable[[], None],
    ) -> None:
        """Makes and writes the missing rows, in rounds in which each rank makes one batch."""
        batches = self._missing_batches(keys, missing)
        batches_of_rank = batches[ranks.rank() :: ranks.size()]
        places = [[missing[key] for key in batch] for batch in batches_of_rank]
        making = zip(batches_of_rank, make(places), strict=True)
        for _ in in_batches(batches, ranks.size(), label, "batches"):
            batch, made = next(making, ([], {}))  # The last round may have no batch for this rank.
            rows = {key: made[missing[key]] for key in batch if missing[key] in made}
            together = self._gathered(rows)
            before_write()
            ranks.on_first(partial(self._write, together))

    def _missing_batches(
        self, keys: Sequence[bytes], missing: dict[bytes, int]
    ) -> list[list[bytes]]:
        """Cuts all distinct keys into batches, and returns the missing keys of each that has any.

        A row's last bits depend on its batch, so a batch must hold the same keys after a stop.
        """
        distinct = list(dict.fromkeys(keys))
        batches = []
        for start in range(0, len(distinct), self._batch):
            batch = [key for key in distinct[start : start + self._batch] if key in missing]
            if batch:
                batches.append(batch)
        return batches

    def _gathered(self, rows: Mapping[bytes, NDArray[Any]]) -> dict[bytes, bytes]:
        """Returns the rows of all ranks together, as bytes."""
        as_bytes = {key: np.asarray(row, self._row.base).tobytes() for key, row in rows.items()}
        together: dict[bytes, bytes] = {}
        for rows_of_rank in ranks.gathered(as_bytes):
            together |= rows_of_rank
        return together

    def _write(self, rows: dict[bytes, bytes]) -> None:
        """Appends the rows and then their keys, after cutting off what a stopped job left."""
        count = self._whole_rows()
        if count * ENTRY.size != len(self._entries):
            self._read_entries()
        for path, size in ((self._keys, ENTRY.size), (self._rows, self._row.itemsize)):
            path.touch()
            os.truncate(path, count * size)
        _append(self._rows, b"".join(rows.values()))
        entries = b"".join(ENTRY.pack(key, zlib.crc32(row)) for key, row in rows.items())
        _append(self._keys, entries)
        self._entries += entries
        self._sound.update({key: row for row, key in enumerate(rows, count)})


def _append(path: Path, content: bytes) -> None:
    with writing(path), path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
