"""The feature cache: for each encoder, a memory-mapped table that only grows."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from phicap.errors import PhicapError, some
from phicap.files import cache_folder, cache_key, write_json
from phicap.progress import in_batches
from phicap.vision.encoders.base import IMAGES_PER_BATCH, Encoder
from phicap.vision.features import Features

VERSION = 1  # Raise it when the path from file to features changes: it is part of the cache key.
KEY_BYTES = 16
VALUE = np.dtype("<f4")

log = logging.getLogger(__name__)


class FeatureStore:
    """Row `i` of `rows.f32` belongs to key `i` of `keys.bin`.

    A batch's rows reach the disk before its keys, so a stop at any moment costs one batch.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        identity = encoder.identity.model_dump()
        self.folder = (
            cache_folder("features") / f"{identity['name']}-{cache_key(VERSION, identity)}"
        )
        self._keys, self._rows = self.folder / "keys.bin", self.folder / "rows.f32"
        self._row_bytes = encoder.width * VALUE.itemsize

    def features(self, paths: Sequence[Path], label: str = "features") -> Features:
        """Encodes those of `paths` that are not yet stored."""
        keys = _file_keys(paths)
        index = self._index()
        if any(key not in index for key in keys):
            self.folder.mkdir(exist_ok=True)
            with self._lock():
                self._extend(dict(zip(keys, paths, strict=True)), label)
            index = self._index()
        shape = (max(index.values()) + 1, self.encoder.width)
        matrix = np.memmap(self._rows, VALUE, mode="r", shape=shape)
        return Features(matrix, np.array([index[key] for key in keys], np.intp))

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
        whole = min(len(keys) // KEY_BYTES, self._rows.stat().st_size // self._row_bytes)
        return {keys[row * KEY_BYTES : (row + 1) * KEY_BYTES]: row for row in range(whole)}

    def _extend(self, wanted: dict[bytes, Path], label: str) -> None:
        index = self._index()  # Another job may have added to it while this one waited.
        missing = [key for key in wanted if key not in index]
        if not missing:
            return
        log.info("%s: encoding %d images with %s.", label, len(missing), self.encoder.identity.name)
        write_json(self.folder / "encoder.json", self.encoder.identity.model_dump())
        with self._keys.open("ab") as keys, self._rows.open("ab") as rows:
            keys.truncate(len(index) * KEY_BYTES)
            rows.truncate(len(index) * self._row_bytes)
            for batch in in_batches(missing, IMAGES_PER_BATCH, label, "images"):
                pixels = [self.encoder.preprocess(wanted[key]) for key in batch]
                rows.write(self.encoder.encode(pixels).numpy().astype(VALUE).tobytes())
                rows.flush()
                os.fsync(rows.fileno())
                keys.write(b"".join(batch))
                keys.flush()


def _file_keys(paths: Sequence[Path]) -> list[bytes]:
    """Keyed by place, size and time, not content, so that a warm start reads no photo."""
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise PhicapError(
            f"{len(missing):,} of {len(paths):,} image files are missing: {some(missing)}.\n"
            "Set data.images=FOLDER to where they are, or data.features=FILE.npz."
        )
    keys = []
    for path in paths:
        status = path.stat()
        described = repr((os.fsencode(path.resolve()), status.st_size, status.st_mtime_ns))
        keys.append(hashlib.blake2b(described.encode(), digest_size=KEY_BYTES).digest())
    return keys
