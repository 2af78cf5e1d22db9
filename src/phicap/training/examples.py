"""A split's captions, ready for a model's loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from phicap.vision.rows import Rows


@dataclass(frozen=True)
class Examples:
    captions: list[Any]
    """Each in the form that `CaptionModel.example` gives."""
    images: list[int]
    """Each caption's place in `features`."""
    features: Rows
    by_image: bool = False
    unit: str = "captions"

    def __len__(self) -> int:
        return len(self.captions)

    def random_order(self) -> list[int]:
        if not self.by_image:
            return torch.randperm(len(self)).tolist()
        return torch.randperm(len(self.features))[self.images].argsort(stable=True).tolist()

    def __getitem__(self, batch: Sequence[int]) -> tuple[Any, list[Any]]:
        """The arguments of a model's loss."""
        return self.features[[self.images[i] for i in batch]], [self.captions[i] for i in batch]
