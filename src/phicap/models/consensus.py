"""A model whose beams are reranked by what people wrote of like training images."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.runs.folder import NEIGHBOURS, REGRESSION, RunFolder
from phicap.utils.tensors import DAMAGE, read_tensors, write_tensors


class Consensus(CaptionGenerator):
    def __init__(self, model: CaptionGenerator, search: SearchSettings, run: RunFolder) -> None:
        from phicap.decoding.consensus import Neighbours, Reranker  # They bring SciPy.
        from phicap.decoding.consensus_regression import Regression

        super().__init__()
        self.model, self.vocabulary = model, model.vocabulary
        self.reranker: Reranker
        if not (path := consensus_file(run, search)).exists():
            raise PhicapError(
                f"search.consensus needs the training captions, which {run.path} does not hold. "
                "For a run of yours, `phicap eval RUN --split val` with the same keys adds them."
            )
        try:
            stored, _ = read_tensors(path)
            if path.name == REGRESSION:
                self.reranker = Regression(stored)
            else:
                captions = json.loads(stored["captions"].numpy().tobytes())
                self.reranker = Neighbours(stored["features"], captions)
        except (*DAMAGE, KeyError) as error:
            raise run.damaged(path.name, first_line(error)) from error

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        beams, search = self.model.generate(images, options), options.search
        weights = search.consensus, search.consensus_word_penalty
        return list(self.reranker.rerank(images.features.cpu(), beams, *weights))

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        return self.model.heatmaps(image, phrases)


def consensus_file(run: RunFolder, search: SearchSettings) -> Path:
    return run.path / (REGRESSION if search.consensus_by == "regression" else NEIGHBOURS)


def write_consensus(path: Path, features_MD: Tensor, captions: Sequence[Sequence[str]]) -> None:
    """The training images' features and captions, or else a regression on them."""
    from phicap.decoding.consensus import Neighbours
    from phicap.decoding.consensus_regression import Regression

    if path.name == REGRESSION:
        write_tensors(path, Regression.fit(Neighbours(features_MD, captions)))
        return
    as_bytes = bytearray(json.dumps(captions).encode())  # A header is too small for them.
    texts = torch.frombuffer(as_bytes, dtype=torch.uint8)
    write_tensors(path, {"features": features_MD.bfloat16(), "captions": texts})
