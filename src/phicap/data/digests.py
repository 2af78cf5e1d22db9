"""Keying photos by their content, without reading them at every start."""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phicap.data.shards.paths import inside_shard
from phicap.data.table import Paths
from phicap.errors import PhicapError, some
from phicap.utils import ranks
from phicap.utils.files import cache_folder, file_status
from phicap.utils.kept import derived_key, kept_array
from phicap.utils.limits import MAX_FILE_BYTES
from phicap.utils.row_store import KEY, KEY_BYTES, Keys, RowStore
from phicap.utils.views import Mapped

FILES_PER_BATCH = 1000
ABSENT = np.zeros((), KEY)
"""The key of a photo that is not there."""


def photo_keys(paths: Sequence[Path]) -> Keys:
    """Returns each photo's digest, and raises if any photo is missing."""
    keys = keys_or_absent(paths)
    missing = np.flatnonzero(keys == ABSENT)
    if len(missing):
        names = some(Mapped(lambda at: str(paths[missing[at]]), range(len(missing))))
        raise PhicapError(
            f"{len(missing):,} of {len(paths):,} image files are missing: {names}.\n"
            "Set data.images=FOLDER to where they are, data.skip_missing=true to do without them "
            "or, for a model that reads whole-image features, data.features=FILE."
        )
    return keys


def keys_if_present(paths: Sequence[Path]) -> Sequence[bytes]:
    """Returns each photo's digest, which is empty if the photo is not there."""
    keys = keys_or_absent(paths)
    return Mapped(lambda at: b"" if keys[at] == ABSENT else bytes(keys[at]), range(len(keys)))


def keys_or_absent(paths: Sequence[Path]) -> Keys:
    """Returns each photo's digest, which is cached for as long as the file's status is the same."""
    if isinstance(paths, Paths) and paths.key:
        return paths.by_split(_kept_keys, KEY)
    return ranks.on_first(lambda: _keys(paths))


def _kept_keys(paths: Paths) -> Keys:
    return kept_array(derived_key("photo keys", paths.key), lambda: _keys(paths))


def _keys(paths: Sequence[Path]) -> Keys:
    keys = np.zeros(len(paths), KEY)
    files = []
    statuses = []
    for at, path in enumerate(paths):
        if os.path.isfile(path):
            files.append(at)
            statuses.append(file_status(path))
        elif known := digest(path):
            keys[at] = known

    def make(places: list[int]) -> dict[int, NDArray[np.void]]:
        return {at: np.array(digest(paths[files[at]]) or statuses[at], KEY) for at in places}

    if files:
        store = RowStore(cache_folder("digests"), KEY, "rows.bin", FILES_PER_BATCH)
        store.fill(statuses, lambda _: partial(map, make), "reading photos")
        matrix, rows = store.table(statuses)
        keys[files] = matrix[rows]
    return keys


def digest(path: Path) -> bytes | None:
    """Returns the digest of a file's bytes, or None if it is missing, unreadable or too large.

    Such a file is reported later, when it is opened as an image.
    """
    if inside := inside_shard(path):
        return inside.member.digest
    try:
        if not os.path.isfile(path) or path.stat().st_size > MAX_FILE_BYTES:
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()[:KEY_BYTES]
    except OSError:
        return None
