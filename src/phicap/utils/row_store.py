"""A cache with one row an image: a memory-mapped table that only grows."""

import logging
import os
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
KEY = np.dtype(f"V{KEY_BYTES}")
SORTABLE_KEY = np.dtype(f"S{KEY_BYTES}")  # NumPy sorts bytes far more quickly as strings.
ENTRY = np.dtype([("key", SORTABLE_KEY), ("crc", "<u4")])
NO_ROW = -1
UNCHECKED, SOUND, DAMAGED = range(3)
Keys = NDArray[np.void]
AnyKeys = Keys | Sequence[bytes]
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
        self._entries = bytearray()
        """`keys.bin` as it was when it was last read."""
        self._states = bytearray()
        """This says of each row whether it has been found to match its checksum."""
        self._by_key = np.zeros(0, np.intp)
        """The rows in the order of their keys."""

    def fill(
        self,
        keys: AnyKeys,
        start: Callable[[int], Make],
        label: str,
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        """Makes and stores the rows that `keys` lack.

        If any are missing, `start` is told how many, and returns the function that makes them. All
        ranks make rows and call `before_write`, and the first rank writes them.
        """
        if self.has(keys).all():
            return
        with ranks.first_holds(self._lock):
            is_stored = self.has(keys)  # Another job may have added to it while this one waited.
            if not is_stored.all():
                keys = np.asarray(keys, KEY)
                batches = self._missing_batches(keys, is_stored)
                self._extend(keys, batches, start(sum(map(len, batches))), label, before_write)

    def has(self, keys: AnyKeys) -> NDArray[np.bool_]:
        """Says of each key whether its row is stored, and undamaged."""
        return ranks.on_first(lambda: np.asarray(self._rows_of(keys) != NO_ROW))

    def add(self, rows: Mapping[bytes, NDArray[Any]]) -> None:
        """Stores rows that are made already, as while another store was filled.

        Every rank calls this with the rows that it has made.
        """
        together = self._gathered(rows)
        if together:
            with ranks.first_holds(self._lock):
                ranks.on_first(partial(self._write, together))

    def table(self, keys: AnyKeys) -> Table:
        """Returns the stored rows, and the number of each key's row. Call `fill` first."""
        rows = ranks.on_first(lambda: self._rows_of(keys))
        if len(rows) == 0:
            return np.empty(0, self._row), rows
        if rows.min() == NO_ROW:
            raise PhicapError(f"{self.folder} was deleted or damaged while it was in use.")
        ranks.require_shared(self._rows)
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
        entries = self._keys.stat().st_size // ENTRY.itemsize
        return min(entries, self._rows.stat().st_size // self._row.itemsize)

    def _read_entries(self) -> None:
        """Reads `keys.bin`, and forgets what it has checked if the table was deleted or remade."""
        count = self._whole_rows()
        entries = self._keys.read_bytes()[: count * ENTRY.itemsize] if count else b""
        if entries == self._entries:
            return
        if not entries.startswith(self._entries):
            self._states = bytearray()
            self._by_key = self._by_key[:0]
        self._entries = bytearray(entries)
        self._states += bytes([UNCHECKED]) * (count - len(self._states))

    def _rows_of(self, keys: AnyKeys) -> NDArray[np.intp]:
        """Returns each key's row, or `NO_ROW` if it has no sound one."""
        self._read_entries()
        wanted = np.asarray(keys, KEY).view(SORTABLE_KEY)
        if not self._entries:
            return np.full(len(wanted), NO_ROW)
        entries = np.frombuffer(bytes(self._entries), ENTRY)
        stored = np.ascontiguousarray(entries["key"])
        if len(self._by_key) != len(stored):
            self._by_key = stored.argsort(kind="stable")
        rows = self._by_key[stored.searchsorted(wanted, "right", self._by_key) - 1]
        is_there = stored[rows] == wanted
        self._check(rows[is_there], entries["crc"])
        is_sound = np.array(self._states, np.uint8)[rows] == SOUND
        return np.where(is_there & is_sound, rows, NO_ROW)

    def _check(self, rows: NDArray[np.intp], checksums: NDArray[np.uint32]) -> None:
        """Compares with their checksums those of the rows that have not been compared yet."""
        is_due = np.zeros(len(self._states), bool)
        is_due[rows] = True
        due = np.flatnonzero(is_due & (np.array(self._states, np.uint8) == UNCHECKED))
        size = self._row.itemsize
        damaged = 0
        with self._rows.open("rb") as file:
            for row in map(int, due):
                file.seek(row * size)
                is_sound = zlib.crc32(file.read(size)) == checksums.item(row)
                self._states[row] = SOUND if is_sound else DAMAGED
                damaged += not is_sound
        if damaged:
            log.warning("%s is damaged. %d of its rows are made again.", self._rows, damaged)

    def _extend(
        self,
        keys: Keys,
        batches: list[list[int]],
        make: Make,
        label: str,
        before_write: Callable[[], None],
    ) -> None:
        """Makes and writes the missing rows, in rounds in which each rank makes one batch."""
        making = iter(make(batches[ranks.rank() :: ranks.size()]))
        for _ in in_batches(batches, ranks.size(), label, "batches"):
            made = next(making, {})  # The last round may have no batch for this rank.
            together = self._gathered({bytes(keys[place]): row for place, row in made.items()})
            before_write()
            ranks.on_first(partial(self._write, together))

    def _missing_batches(self, keys: Keys, is_stored: NDArray[np.bool_]) -> list[list[int]]:
        """Cuts all distinct keys into batches, and returns the missing ones' places in each.

        A row's last bits depend on its batch, so a batch must hold the same keys after a stop.
        """
        distinct = np.sort(np.unique(keys.view(SORTABLE_KEY), return_index=True)[1])
        missing = np.flatnonzero(~is_stored[distinct])
        starts = np.flatnonzero(np.diff(missing // self._batch)) + 1
        return [batch.tolist() for batch in np.split(distinct[missing], starts)]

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
        if count * ENTRY.itemsize != len(self._entries):
            self._read_entries()
        for path, size in ((self._keys, ENTRY.itemsize), (self._rows, self._row.itemsize)):
            path.touch()
            os.truncate(path, count * size)
        _append(self._rows, b"".join(rows.values()))
        entries = np.array([(key, zlib.crc32(row)) for key, row in rows.items()], ENTRY).tobytes()
        _append(self._keys, entries)
        self._entries += entries
        self._states += bytes([SOUND]) * len(rows)


def _append(path: Path, content: bytes) -> None:
    with writing(path), path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
