"""The cache of swelled regions: one table for each swell and encoder."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phicap.data.digests import photo_keys
from phicap.data.regions import Region
from phicap.inputs.batch import Column, Regions
from phicap.inputs.cache import encoder_key
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.maps import MapStore
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.swell.detector import Detector
from phicap.text.vocabulary import Vocabulary
from phicap.utils.devices import memory_set_by
from phicap.utils.files import cache_folder, cache_key
from phicap.utils.row_store import Make, RowStore

VERSION = 1  # Raise it when the path from feature map to regions changes.
Network = DenseCaptioner | Detector


def swelled(swell: Network, encoder: Encoder, paths: Sequence[Path], label: str) -> Column[Regions]:
    settings = swell.settings
    region = np.dtype(
        [
            ("words", "<i4", (settings.max_length,)),
            ("box", "<f4", (4,)),
            ("confidence", "<f4"),
            ("code", "<f2", (settings.width,)),
        ]
    )

    def start(_: int) -> Make:
        maps = MapStore(encoder).maps(paths)

        def make(places: list[int]) -> dict[int, NDArray[np.void]]:
            rows = np.zeros((len(places), settings.max_regions), region)
            for row, regions in zip(rows, swell.swell(maps[places]), strict=True):
                for at, found in enumerate(regions):
                    words = [*swell.words(found), *[0] * settings.max_length][: settings.max_length]
                    code = 0 if found.code is None else found.code
                    row[at] = (words, found.box, found.confidence, code)
            return dict(zip(places, rows, strict=True))

        return partial(map, make)

    weights = hashlib.sha256()
    for tensor in swell.state_dict().values():
        weights.update(tensor.cpu().numpy().tobytes())
    described = (settings.model_dump(exclude={"name", "reuse"}), encoder_key(encoder))
    folder = cache_folder("regions") / cache_key(VERSION, weights.hexdigest(), *described)
    row = np.dtype((region, (settings.max_regions,)))
    store = RowStore(folder, row, "rows.bin", encoder.settings.batch_size)
    keys = photo_keys(paths)
    with memory_set_by("encoder.batch_size", encoder.settings.batch_size):
        store.fill(keys, start, label)
    return Column(*store.table(keys), lambda rows: [_regions(x, swell.vocabulary) for x in rows])


def _regions(row: NDArray[np.void], vocabulary: Vocabulary) -> list[Region]:
    row = row[row["words"][:, 0] > 0]
    texts, boxes = map(vocabulary.decode, row["words"].tolist()), map(tuple, row["box"].tolist())
    return list(map(Region, texts, boxes, row["confidence"].tolist(), row["code"]))
