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


class TextStore:
    def __init__(self, encoder: Encoder, texts_per_batch: int = 16) -> None:
        self.encoder = encoder
        folder = cache_folder("texts") / f"{encoder.identity.name}-{encoder_key(encoder)}"
        row = np.dtype(("<f4", (encoder.width,)))
        self._store = RowStore(folder, row, "rows.f32", texts_per_batch)

    def fill(self, texts: Sequence[str]) -> None:
        """Embeds those of `texts` that the cache lacks."""

        def make(batches: list[list[int]]) -> Iterator[dict[int, NDArray[Any]]]:
            for places in batches:
                rows = self.encoder.embed_texts([texts[place] for place in places]).numpy()
                yield dict(zip(places, rows, strict=True))

        def start(missing: int) -> Make:
            log.info("Embedding %d texts with %s, once.", missing, self.encoder.identity.name)
            return make

        self._store.fill(_keys(texts), start, "embedding")

    def read(self, texts: Sequence[str]) -> Tensor:
        """Returns the embeddings of texts that `fill` has been given."""
        matrix, rows = self._store.table(_keys(texts))
        return torch.from_numpy(np.asarray(matrix[rows]))


def embedded_texts(encoder: Encoder, texts: Sequence[str]) -> Tensor:
    """Returns `encoder.embed_texts(texts)`, and computes only what the cache lacks."""
    store = TextStore(encoder)
    store.fill(texts)
    return store.read(texts)


def _keys(texts: Sequence[str]) -> list[bytes]:
    return [hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).digest() for text in texts]
