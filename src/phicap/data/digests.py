"""Keying photos by their content, without reading them at every start."""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phicap.errors import PhicapError, some
from phicap.utils import ranks
from phicap.utils.files import cache_folder, file_status
from phicap.utils.limits import MAX_FILE_BYTES
from phicap.utils.row_store import KEY_BYTES, RowStore

FILES_PER_BATCH = 1000


def photo_keys(paths: Sequence[Path]) -> list[bytes]:
    """Returns each file's digest, which is cached for as long as the file's status is the same."""
    return ranks.on_first(lambda: _keys(paths))


def keys_if_present(paths: Sequence[Path]) -> list[bytes]:
    """Returns each file's digest, which is empty if the file is not there."""
    present = [path for path in paths if os.path.isfile(path)]
    keys = dict(zip(present, photo_keys(present), strict=True))
    return [keys.get(path, b"") for path in paths]


def _keys(paths: Sequence[Path]) -> list[bytes]:
    if missing := [str(path) for path in paths if not os.path.isfile(path)]:
        raise PhicapError(
            f"{len(missing):,} of {len(paths):,} image files are missing: {some(missing)}.\n"
            "Set data.images=FOLDER to where they are, data.skip_missing=true to do without them "
            "or, for a model that reads whole-image features, data.features=FILE."
        )
    statuses = list(map(file_status, paths))

    def make(places: list[int]) -> dict[int, NDArray[np.uint8]]:
        return {at: np.frombuffer(digest(paths[at]) or statuses[at], np.uint8) for at in places}

    row = np.dtype(("u1", (KEY_BYTES,)))
    store = RowStore(cache_folder("digests"), row, "rows.bin", FILES_PER_BATCH)
    store.fill(statuses, lambda _: partial(map, make), "reading photos")
    matrix, rows = store.table(statuses)
    return [key.tobytes() for key in np.asarray(matrix[rows])]


def digest(path: Path) -> bytes | None:
    """Returns the digest of a file's bytes, or None if the file is unreadable or too large.

    Such a file is reported later, when it is opened as an image.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()[:KEY_BYTES]
    except OSError:
        return None
