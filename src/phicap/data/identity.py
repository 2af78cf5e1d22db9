"""A photo's identity, made from its content. Splits, overlap and `data.also` all go by it.

An identity has the digest of the file's bytes, and a description of the picture that survives
resizing and saving again. `copies.py` compares identities.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phicap.data.digests import ABSENT, keys_or_absent
from phicap.data.images import open_reduced
from phicap.data.shards.members import digest_of
from phicap.errors import ImageError
from phicap.utils import ranks
from phicap.utils.cpus import allowed_cpus
from phicap.utils.files import cache_folder
from phicap.utils.row_store import KEY, RowStore

DIGEST_BYTES = 8
HASH_SIDE = 16
SHADES_SIDE = 16
COLOURS_SIDE = 4
# Runs store these rows, so their layout and meaning are part of the run format.
IDENTITY = np.dtype(
    [
        ("digest", "u1", DIGEST_BYTES),
        ("kind", "u1"),
        ("hash", "u1", HASH_SIDE**2 // 8),
        ("shades", "u1", SHADES_SIDE**2),
        ("colours", "u1", 3 * COLOURS_SIDE**2),
    ]
)
Identities = NDArray[np.void]
"""One row of `IDENTITY` for each photo."""

STEPS_PER_SHADE = 8
"""Shades wrap around every 32 grey levels. They can be compared, but do not show the picture."""
DECODED_SIDE = 192
WORKING_SIDE = 64
LEAST_CONTRAST = 8
PLAIN_SHARE = 0.5
PHOTOS_PER_BATCH = 256
MOST_READERS = 8
EMPTY = np.array(digest_of(b""), KEY)
# The file in which each digest was last seen. An identity has no path, because runs store it.
_FILES: dict[bytes, Path] = {}


class Kind(IntEnum):
    """How much an identity knows of its photo."""

    ABSENT = 0
    """The file is missing or empty, so it is a copy of nothing."""
    BYTES = 1
    """The picture is blank or cannot be read, so only a file with the same bytes is its copy."""
    PLAIN = 2
    """Most of the picture is flat, as in a drawing. Distinct ones can look much alike."""
    DETAILED = 3


def identify(paths: Sequence[Path]) -> Identities:
    """Returns each file's identity. A photo is opened only once, and then found in the cache."""
    identities = ranks.on_first(lambda: _identify(paths))
    _FILES.update(zip(map(bytes, identities["digest"]), paths, strict=True))
    return identities


def files_of(identities: Identities) -> list[Path]:
    """Returns a file for each of the identities, which must have come from `identify`."""
    return [_FILES[bytes(digest)] for digest in identities["digest"]]


def no_identities() -> Identities:
    return np.zeros(0, IDENTITY)


def hex_digests(identities: Identities) -> list[str]:
    """Returns each file's digest as runs store it. An absent file gets an empty text."""
    digests = np.ascontiguousarray(identities["digest"]).view(f"V{DIGEST_BYTES}").ravel().tolist()
    kinds = identities["kind"].tolist()
    return [digest.hex() if kind else "" for digest, kind in zip(digests, kinds, strict=True)]


def describe_picture(image: Image.Image) -> NDArray[np.void]:
    """Returns an identity without a digest. Squashing a picture does not change it."""
    import imagehash  # Slow to import, and not needed once the cache is filled.

    square = image.resize((WORKING_SIDE, WORKING_SIDE), Image.Resampling.LANCZOS)
    grey = image.convert("L")
    # A large picture is reduced first, because the floats below take four bytes a pixel.
    if max(grey.size) > 4 * DECODED_SIDE:
        grey = grey.resize((2 * DECODED_SIDE,) * 2, Image.Resampling.BILINEAR)
    shades = _averaged(grey.convert("F"), SHADES_SIDE)

    row = np.zeros((), IDENTITY)
    row["kind"] = _kind(square)
    row["hash"] = np.packbits(imagehash.phash(square, HASH_SIDE).hash)
    row["shades"] = np.round(STEPS_PER_SHADE * shades) % 256
    row["colours"] = _averaged(square, COLOURS_SIDE)
    return row


def _averaged(image: Image.Image, side: int) -> NDArray[np.float64]:
    """Returns the image's mean values over a grid of `side` by `side` cells, as one vector."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), float).ravel()


def _kind(square: Image.Image) -> Kind:
    grey = np.asarray(square.convert("L"), int)
    if np.ptp(grey) < LEAST_CONTRAST:
        return Kind.BYTES
    flat_share = np.mean(abs(np.diff(grey)) <= 1)
    return Kind.PLAIN if flat_share >= PLAIN_SHARE else Kind.DETAILED


def _identify(paths: Sequence[Path]) -> Identities:
    identities = np.zeros(len(paths), IDENTITY)
    all_keys = keys_or_absent(paths)
    present = np.flatnonzero((all_keys != ABSENT) & (all_keys != EMPTY))
    if not len(present):
        return identities
    keys = all_keys[present]

    def describe(batches: list[list[int]]) -> Iterator[dict[int, NDArray[np.void]]]:
        Image.init()  # A thread may miss a format while another is loading Pillow's plugins.
        with ThreadPoolExecutor(min(MOST_READERS, allowed_cpus())) as pool:
            for batch in batches:
                rows = pool.map(_describe_file, [paths[present[at]] for at in batch])
                yield {at: row for at, row in zip(batch, rows, strict=True) if row is not None}

    store = RowStore(cache_folder("identities"), IDENTITY, "rows.bin", PHOTOS_PER_BATCH)
    store.fill(keys, lambda _: describe, "identifying photos")
    is_readable = store.has(keys)
    stored, rows = store.table(keys[is_readable])
    identities["kind"][present] = Kind.BYTES
    identities[present[is_readable]] = stored[rows]
    identities["digest"][present] = keys.view(np.uint8).reshape(len(keys), -1)[:, :DIGEST_BYTES]
    return identities


def _describe_file(path: Path) -> NDArray[np.void] | None:
    """Returns a file's identity without its digest, or None if it cannot be read as an image.

    Such a file is reported later, by the code that needs its pixels.
    """
    try:
        image, _ = open_reduced(path, DECODED_SIDE)
    except ImageError:
        return None
    return describe_picture(image)
