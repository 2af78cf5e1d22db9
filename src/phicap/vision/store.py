"""Caches with one row an image: memory-mapped tables that only grow."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from torch import Tensor

from phicap.errors import PhicapError, some
from phicap.files import cache_folder, cache_key, write_json
from phicap.progress import in_batches
from phicap.vision.encoders.base import IMAGES_PER_BATCH, Encoder
from phicap.vision.features import Features

VERSION = 1  # Raise it when the path from file to features changes: it is part of the cache key.
KEY_BYTES = 16
Table = tuple[NDArray[Any], NDArray[np.intp]]
Make = Callable[[list[int]], NDArray[Any]]

log = logging.getLogger(__name__)


class RowStore:
    """Row `i` of the rows file belongs to key `i` of `keys.bin`.

    A batch's rows reach the disk before its keys, so a stop at any moment costs one batch.
    """

    def __init__(self, folder: Path, row: np.dtype[Any], file: str) -> None:
        self.folder = folder
        self._row = row
        self._keys, self._rows = folder / "keys.bin", folder / file

    def table(self, paths: Sequence[Path], start: Callable[[int], Make], label: str) -> Table:
        """The stored rows, and which of them each path has.

        If some are missing, `start` is told how many, and gives what makes them from their
        places in `paths`.
        """
        keys = _file_keys(paths)
        index = self._index()
        if any(key not in index for key in keys):
            self.folder.mkdir(exist_ok=True)
            with self._lock():
                self._extend({key: place for place, key in enumerate(keys)}, start, label)
            index = self._index()
        matrix = np.memmap(self._rows, self._row, mode="r", shape=max(index.values()) + 1)
        return matrix, np.array([index[key] for key in keys], np.intp)

    def _lock(self) -> FileLock:
        lock = FileLock(self.folder / "lock")
        try:
            with lock.acquire(blocking=False):
                pass
        except Timeout:
            log.info("Waiting for another job that is writing to %s.", self.folder)
        return lock

    def _index(self) -> dict[bytes, int]:
        if not (self._keys.exists() and self._rows.exists()):
            return {}
        keys = self._keys.read_bytes()
        whole = min(len(keys) // KEY_BYTES, self._rows.stat().st_size // self._row.itemsize)
        return {keys[row * KEY_BYTES : (row + 1) * KEY_BYTES]: row for row in range(whole)}

    def _extend(self, wanted: dict[bytes, int], start: Callable[[int], Make], label: str) -> None:
        index = self._index()  # Another job may have added to it while this one waited.
        missing = [key for key in wanted if key not in index]
        if not missing:
            return
        make = start(len(missing))
        with self._keys.open("ab") as keys, self._rows.open("ab") as rows:
            keys.truncate(len(index) * KEY_BYTES)
            rows.truncate(len(index) * self._row.itemsize)
            for batch in in_batches(missing, IMAGES_PER_BATCH, label, "images"):
                rows.write(make([wanted[key] for key in batch]).astype(self._row.base).tobytes())
                rows.flush()
                os.fsync(rows.fileno())
                keys.write(b"".join(batch))
                keys.flush()


class EncoderStore(RowStore, ABC):
    """One table for each encoder, with its weights and preprocessing."""

    def __init__(self, encoder: Encoder, kind: str, row: np.dtype[Any], file: str) -> None:
        identity = encoder.identity.model_dump()
        name = f"{identity['name']}-{cache_key(VERSION, identity)}"
        super().__init__(cache_folder(kind) / name, row, file)
        self.encoder = encoder

    @abstractmethod
    def encode(self, pixels: Sequence[Tensor]) -> NDArray[Any]: ...

    def encoded(self, paths: Sequence[Path], label: str) -> Table:
        """Encodes those of `paths` that are not yet stored."""
        encoder = self.encoder

        def start(missing: int) -> Make:
            log.info("%s: encoding %d images with %s.", label, missing, encoder.identity.name)
            write_json(self.folder / "encoder.json", encoder.identity.model_dump())
            return lambda places: self.encode([encoder.preprocess(paths[at]) for at in places])

        return self.table(paths, start, label)


class FeatureStore(EncoderStore):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder, "features", np.dtype(("<f4", (encoder.width,))), "rows.f32")

    def features(self, paths: Sequence[Path], label: str = "features") -> Features:
        return Features(*self.encoded(paths, label))

    def encode(self, pixels: Sequence[Tensor]) -> NDArray[np.float32]:
        return self.encoder.encode(pixels).numpy()


def _file_keys(paths: Sequence[Path]) -> list[bytes]:
    """Keyed by place, size and time, not content, so that a warm start reads no photo."""
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise PhicapError(
            f"{len(missing):,} of {len(paths):,} image files are missing: {some(missing)}.\n"
            "Set data.images=FOLDER to where they are or, for a model that reads whole-image "
            "features, data.features=FILE.npz."
        )
    keys = []
    for path in paths:
        status = path.stat()
        described = repr((os.fsencode(path.resolve()), status.st_size, status.st_mtime_ns))
        keys.append(hashlib.blake2b(described.encode(), digest_size=KEY_BYTES).digest())
    return keys
