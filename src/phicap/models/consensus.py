"""A model whose beams are reranked by the captions of the nearest training images."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from phicap.data.captions import CaptionSet
from phicap.errors import PhicapError, first_line
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.runs.folder import NEIGHBOURS, RunFolder
from phicap.utils import ranks
from phicap.utils.tensors import DAMAGE, read_tensors, write_tensors


class Consensus(CaptionGenerator):
    def __init__(self, model: CaptionGenerator, run: RunFolder) -> None:
        from phicap.decoding.consensus import Neighbours  # It brings SciPy.

        super().__init__()
        self.model, self.vocabulary = model, model.vocabulary
        if not (run.path / NEIGHBOURS).exists():
            raise PhicapError(
                f"search.consensus needs the training captions, which {run.path} does not hold. "
                "For a run of yours, `phicap eval RUN --split val search.consensus=1.5` adds them."
            )
        try:
            stored, _ = read_tensors(run.path / NEIGHBOURS)
            captions = json.loads(stored["captions"].numpy().tobytes())
            self.neighbours = Neighbours(stored["features"], captions)
        except (*DAMAGE, KeyError) as error:
            raise run.damaged(NEIGHBOURS, first_line(error)) from error

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        beams = self.model.generate(images, options)
        return list(self.neighbours.rerank(images.features.cpu(), beams, options.search.consensus))

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        return self.model.heatmaps(image, phrases)


def reranked(model: CaptionGenerator, search: SearchSettings, run: RunFolder) -> CaptionGenerator:
    """If the search asks for it."""
    return Consensus(model, run) if search.consensus else model


def keep_neighbours(run: RunFolder, captions: CaptionSet, images: ImageTable) -> None:
    """Stores the training images' features and captions in the run."""
    assert images.features  # A model without them takes no consensus.
    texts = json.dumps([image.captions for image in captions.require("train")])
    as_bytes = torch.frombuffer(
        bytearray(texts.encode()), dtype=torch.uint8
    )  # A header is too small.
    stored = {"features": images.features[range(len(images))].bfloat16(), "captions": as_bytes}
    ranks.on_first(lambda: write_tensors(run.path / NEIGHBOURS, stored))
