"""This module says what the training loop asks of a model, or of one of its stages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from phicap.inputs.batch import ImageBatch

Example = TypeVar("Example")


class Loss(NamedTuple):
    """Holds sums over a batch, so that batches of any size add up."""

    parts: dict[str, Tensor]
    tokens: int
    counts: dict[str, int] | None = None
    """If a part is `tokens` times a mean over other things, this says how many those are."""

    @property
    def mean(self) -> Tensor:
        return torch.stack(list(self.parts.values())).sum() / self.tokens


class Trainable(nn.Module, ABC, Generic[Example]):
    """`Example` is one thing to learn of an image, such as a caption, as the loss wants it."""

    @abstractmethod
    def forward(self, images: ImageBatch, examples: Sequence[Example], /) -> Loss:
        """Returns the loss of the examples. `images` has a row for each of them."""

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """Returns the optimiser's groups. A pretrained part may want a lower rate than the rest."""
        return [{"params": list(self.parameters()), "lr": learning_rate}]
