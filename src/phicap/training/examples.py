"""A split's captions, ready for a model's loss."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from phicap.chunking.pair import Pair
from phicap.data.captions import CaptionedImage
from phicap.inputs.batch import ImageBatch, ImageTable


class Split(NamedTuple):
    """The pairs are not yet truncated, because lengths are counted after refinement."""

    pairs: list[Pair]
    owners: list[int]
    """Each pair's place in `images`."""
    images: ImageTable

    @classmethod
    def of(cls, listed: Sequence[CaptionedImage], pairs: list[Pair], images: ImageTable) -> "Split":
        return cls(pairs, [row for row, x in enumerate(listed) for _ in x.captions], images)

    def first(self, images: int) -> "Split":
        count = bisect_left(self.owners, images)
        return Split(self.pairs[:count], self.owners[:count], self.images.first(images))


class Splits(NamedTuple):
    train: Split
    val: Split


@dataclass(frozen=True)
class Examples:
    examples: Sequence[Any]
    """Each in the form that the model's `forward` takes."""
    owners: Sequence[int]
    """Each example's place in `images`."""
    images: ImageTable
    by_image: bool = False
    unit: str = "captions"

    @classmethod
    def one_an_image(cls, examples: Sequence[Any], images: ImageTable) -> "Examples":
        return cls(examples, range(len(examples)), images, unit="images")

    def __len__(self) -> int:
        return len(self.examples)

    def random_order(self) -> list[int]:
        if not self.by_image:
            return torch.randperm(len(self)).tolist()
        return torch.randperm(len(self.images))[list(self.owners)].argsort(stable=True).tolist()

    def batch(self, rows: Sequence[int], device: torch.device) -> tuple[ImageBatch, list[Any]]:
        """The arguments of a model's `forward`."""
        images = self.images[[self.owners[row] for row in rows]]
        return images.to(device), [self.examples[row] for row in rows]
