"""A split's captions, ready for a model's loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from phicap.progress import in_batches
from phicap.vision.features import Features


@dataclass(frozen=True)
class Examples:
    captions: list[Any]
    """Each in the form that `CaptionModel.example` gives."""
    images: list[int]
    """Each caption's place in `features`."""
    features: Features

    def __len__(self) -> int:
        return len(self.captions)

    def batches(
        self, order: Sequence[int], size: int, label: str
    ) -> Iterator[tuple[Tensor, list[Any]]]:
        for batch in in_batches(order, size, label, "captions"):
            yield self.features[[self.images[i] for i in batch]], [self.captions[i] for i in batch]
