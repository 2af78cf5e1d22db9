"""What a reranker is, and how a model is joined with its rerankers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.settings import CaptionOptions


class Reranker(ABC):
    """Takes each image's beam, and returns it in another order or with other captions."""

    @abstractmethod
    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any], /
    ) -> Sequence[Beam]:
        """Returns one beam for each image, best first, and with at least one caption."""

    def steer(self, images: ImageBatch, options: CaptionOptions[Any], /) -> CaptionOptions[Any]:
        """Returns the options that the model should search with."""
        return options


class Reranked(CaptionGenerator):
    """A model whose beams pass through rerankers, one after another."""

    def __init__(self, model: CaptionGenerator, rerankers: Sequence[Reranker]) -> None:
        super().__init__()
        self.model = model
        self.vocabulary = model.vocabulary
        self.rerankers = rerankers

    @property
    def device(self) -> torch.device:
        return self.model.device

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        for reranker in self.rerankers:
            options = reranker.steer(images, options)
        beams = self.model.generate(images, options)
        for reranker in self.rerankers:
            beams = [list(beam) for beam in reranker.rerank(images, beams, options)]
            if len(beams) != len(images) or not all(beams):
                raise PhicapError(f"{type(reranker).__name__} left an image without a caption.")
        return beams

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        return self.model.heatmaps(image, phrases)
