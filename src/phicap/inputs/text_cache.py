"""This module caches what an encoder's text tower makes of texts."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phicap.inputs.cache import encoder_key
from phicap.inputs.encoders.base import Encoder
from phicap.utils.files import cache_folder
from phicap.utils.row_store import KEY_BYTES, Make, RowStore

log = logging.getLogger(__name__)


def embedded_texts(encoder: Encoder, texts: Sequence[str]) -> Tensor:
    """Returns `encoder.embed_texts(texts)`, and computes only what the cache lacks."""

    def make(batches: list[list[int]]) -> Iterator[dict[int, NDArray[Any]]]:
        for places in batches:
            rows = encoder.embed_texts([texts[place] for place in places]).numpy()
            yield dict(zip(places, rows, strict=True))

    def start(missing: int) -> Make:
        log.info("Embedding %d texts with %s, once.", missing, encoder.identity.name)
        return make

    folder = cache_folder("texts") / f"{encoder.identity.name}-{encoder_key(encoder)}"
    store = RowStore(folder, np.dtype(("<f4", (encoder.width,))), "rows.f32")
    keys = [hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).digest() for text in texts]
    store.fill(keys, start, "embedding")
    matrix, rows = store.table(keys)
    return torch.from_numpy(np.asarray(matrix[rows]))
