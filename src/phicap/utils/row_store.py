"""A cache with one row an image: a memory-mapped table that only grows."""

import logging
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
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
Make = Callable[[list[list[int]]], Iterable[Mapping[int, NDArray[Any]]]]
"""From batches of places among the keys to their rows. It leaves out those that it cannot make."""

log = logging.getLogger(__name__)


class RowStore:
    """Row `i` of the rows file belongs to entry `i` of `keys.bin`. A key's last row counts.

    A batch's rows reach the disk before its keys, so a stop at any moment costs one batch.
    """

    def __init__(self, folder: Path, row: np.dtype[Any], file: str, batch: int = 16) -> None:
        self.folder = folder
        self._row, self._batch = row, batch
        self._keys, self._rows = folder / "keys.bin", folder / file
        self._sound: dict[bytes, int] = {}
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
        """If rows are missing, `start` is told how many, and gives what makes them.

        All ranks make rows and call `before_write`, and the first writes them.
        """
        if self.missing(keys):
            with ranks.first_holds(self._lock):
                # Another job may have added to it while this one waited.
                if missing := ranks.on_first(lambda: self._missing(keys)):
                    self._extend(keys, missing, start(len(missing)), label, before_write)
        self._sound = ranks.on_first(lambda: self._sound)

    def missing(self, keys: Sequence[bytes]) -> set[bytes]:
        return ranks.on_first(lambda: set(self._missing(keys)))

    def add(self, rows: Mapping[bytes, NDArray[Any]]) -> None:
        """Each rank gives the rows that it has made while it filled another store."""
        if together := self._gathered(rows):
            with ranks.first_holds(self._lock):
                ranks.on_first(partial(self._write, together))

    def table(self, keys: Sequence[bytes]) -> Table:
        """The stored rows, and which of them each key has. It follows `fill`."""
        rows = np.array([self._sound[key] for key in keys], np.intp)
        if len(rows) == 0:
            return np.empty(0, self._row), rows
        if ranks.rank() and not self._rows.exists():
            raise PhicapError(f"{self._rows} is not here. Set PHICAP_CACHE to a shared folder.")
        return np.memmap(self._rows, self._row, mode="r", shape=int(rows.max()) + 1), rows

    def _lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = job_lock(self.folder / "lock")
        try:
            with lock.acquire(blocking=False):
                pass
        except Timeout:
            log.info("Waiting for another job that is writing to %s.", self.folder)
        return lock

    def _whole_rows(self) -> int:
        if not (self._keys.exists() and self._rows.exists()):
            return 0
        entries = self._keys.stat().st_size // ENTRY.size
        return min(entries, self._rows.stat().st_size // self._row.itemsize)

    def _read_entries(self) -> None:
        """Forgets the rows' places if the table has been deleted, or made again, meanwhile."""
        count = self._whole_rows()
        entries = self._keys.read_bytes()[: count * ENTRY.size] if count else b""
        if not entries.startswith(self._entries):
            self._sound, self._damaged = {}, set()
        self._entries = bytearray(entries)

    def _missing(self, keys: Sequence[bytes]) -> dict[bytes, int]:
        """The keys without a sound row, each with its place. A row is checked once."""
        self._read_entries()
        wanted = {key: place for place, key in enumerate(keys) if key not in self._sound}
        if not wanted or not self._entries:
            return wanted
        entries = enumerate(ENTRY.iter_unpack(self._entries))
        stored = {key: (row, crc) for row, (key, crc) in entries if key in wanted}
        size, known = self._row.itemsize, len(self._damaged)
        with self._rows.open("rb") as rows:
            for key, (row, crc) in stored.items():
                rows.seek(row * size)
                if zlib.crc32(rows.read(size)) == crc:
                    self._sound[key] = row
                    del wanted[key]
                else:
                    self._damaged.add(row)
        if found := len(self._damaged) - known:
            log.warning("%s is damaged. %d of its rows are made again.", self._rows, found)
        return wanted

    def _extend(
        self,
        keys: Sequence[bytes],
        missing: dict[bytes, int],
        make: Make,
        label: str,
        before_write: Callable[[], None],
    ) -> None:
        # A row's last bits depend on its batch, so a batch holds the same keys after a stop.
        in_order = enumerate(dict.fromkeys(keys))
        blocks = groupby(in_order, lambda each: each[0] // self._batch)
        batches = [x for _, block in blocks if (x := [key for _, key in block if key in missing])]
        shares = batches[ranks.rank() :: ranks.size()]
        making = zip(shares, make([[missing[key] for key in own] for own in shares]), strict=True)
        for _ in in_batches(batches, ranks.size(), label, "batches"):
            own, made = next(making, ([], {}))
            together = self._gathered({x: made[missing[x]] for x in own if missing[x] in made})
            before_write()
            ranks.on_first(partial(self._write, together))

    def _gathered(self, rows: Mapping[bytes, NDArray[Any]]) -> dict[bytes, bytes]:
        own = {key: np.asarray(row, self._row.base).tobytes() for key, row in rows.items()}
        return {key: row for each in ranks.gathered(own) for key, row in each.items()}

    def _write(self, rows: dict[bytes, bytes]) -> None:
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
