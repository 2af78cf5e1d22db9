"""The training photos' regions, as a swell that had not seen each photo would give them.

A swell describes its own training photos better than new ones. A shrink that learned from those
descriptions would trust its phrases too much, so it learns from these instead.
Shapes: M photos, R regions of one photo.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from phicap.data.captions import CaptionedImage
from phicap.data.digests import keys_if_present
from phicap.data.regions import Region
from phicap.inputs.batch import Column, Regions
from phicap.utils.row_store import KEY_BYTES
from phicap.utils.tensors import as_tensor, from_tensor, read_tensors, write_tensors

NO_REGION = -1


def write_unseen(
    path: Path, keys: Sequence[bytes], regions: Iterable[Sequence[Region]], most: int
) -> None:
    """Stores up to `most` regions for each of the photos that `keys` stand for."""
    texts: dict[str, int] = {}
    texts_MR = np.full((len(keys), most), NO_REGION, np.int32)
    numbers_MR5 = np.zeros((len(keys), most, 5), np.float32)
    for photo, found in enumerate(regions):
        for place, region in enumerate(found):
            texts_MR[photo, place] = texts.setdefault(region.text, len(texts))
            numbers_MR5[photo, place] = (*region.box, region.confidence)
    stored = {
        "keys": as_tensor([key.hex() for key in keys]),
        "texts": as_tensor(list(texts)),
        "regions": torch.from_numpy(texts_MR),
        "numbers": torch.from_numpy(numbers_MR5),
    }
    path.parent.mkdir(exist_ok=True)
    write_tensors(path, stored)


class Unseen:
    def __init__(self, path: Path) -> None:
        stored, _ = read_tensors(path)
        keys = from_tensor(stored["keys"])
        self._rows = {bytes.fromhex(key): row for row, key in enumerate(keys)}
        self._texts = from_tensor(stored["texts"])
        self._texts_MR = stored["regions"]
        self._numbers_MR5 = stored["numbers"]

    def in_place_of(self, usual: Column[Regions], keys: Sequence[bytes]) -> Column[Regions]:
        """Returns a column with these regions, and the usual ones for photos that are not here."""

        def regions_of(photo: int) -> Sequence[Region]:
            row = self._rows.get(keys[photo])
            return usual[[photo]][0] if row is None else self._regions(row)

        return Column.by_image(regions_of, len(keys))

    def _regions(self, row: int) -> list[Region]:
        both = zip(self._texts_MR[row].tolist(), self._numbers_MR5[row].tolist(), strict=True)
        return [
            Region(self._texts[text], (left, top, right, bottom), confidence)
            for text, (left, top, right, bottom, confidence) in both
            if text != NO_REGION
        ]


def image_keys(images: Sequence[CaptionedImage]) -> list[bytes]:
    """Returns each photo's digest. An image of which only features are given goes by its name."""
    keys = keys_if_present([image.path for image in images])
    return [key or _name_key(image.name) for key, image in zip(keys, images, strict=True)]


def _name_key(name: str) -> bytes:
    return hashlib.sha256(os.fsencode(name)).digest()[:KEY_BYTES]
