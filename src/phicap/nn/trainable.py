"""What the training loop asks of a model, or of one of its stages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from phicap.inputs.batch import ImageBatch

Example = TypeVar("Example")


class Loss(NamedTuple):
    """Sums over a batch, so that batches of any size add up."""

    parts: dict[str, Tensor]
    tokens: int
    counts: dict[str, int] | None = None
    """For a part that is a mean over other things, times `tokens`: how many of those there are."""

    @property
    def mean(self) -> Tensor:
        return torch.stack(list(self.parts.values())).sum() / self.tokens


class Trainable(nn.Module, ABC, Generic[Example]):
    """`Example` is one thing to learn of an image, such as a caption, as the loss wants it."""

    @abstractmethod
    def forward(self, images: ImageBatch, examples: Sequence[Example], /) -> Loss:
        """`images` has a row for each example."""

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """For torch's optimisers. A pretrained part may want a lower rate than the rest."""
        return [{"params": list(self.parameters()), "lr": learning_rate}]
