"""A split's captions, ready for a model's loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.split import Split
from phicap.models.base import CaptionModel
from phicap.utils.views import Mapped, Rows, all_rows


@dataclass(frozen=True)
class Examples:
    examples: Sequence[Any]
    """Each example has the form that the model's `forward` takes."""
    owners: Rows
    """This is each example's place in `images`."""
    images: ImageTable
    by_image: bool = False
    unit: str = "captions"

    @classmethod
    def of(cls, model: CaptionModel[Any], split: Split) -> "Examples":
        """An image's captions come in one batch if they share more work than its features."""
        by_image = bool(model.settings.needs & {"patches", "regions"} or split.images.photos)
        return cls(Mapped(model.example, split.pairs), split.owners, split.images, by_image)

    @classmethod
    def one_an_image(cls, examples: Sequence[Any], images: ImageTable) -> "Examples":
        return cls(examples, all_rows(len(examples)), images, unit="images")

    def __len__(self) -> int:
        return len(self.examples)

    def random_order(self, generator: torch.Generator) -> Tensor:
        if not self.by_image:
            return torch.randperm(len(self), generator=generator, dtype=torch.int32)
        turns = torch.randperm(len(self.images), generator=generator, dtype=torch.int32)
        return turns[self.owners].argsort(stable=True).int()

    def batch(self, rows: Sequence[int], device: torch.device) -> tuple[ImageBatch, list[Any]]:
        """Returns the arguments of a model's `forward`."""
        images = self.images[self.owners[list(rows)].tolist()]
        return images.to(device), [self.examples[row] for row in rows]
