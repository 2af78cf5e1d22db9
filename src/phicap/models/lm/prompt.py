"""A prompt is what a language model reads of an image before it writes.

Shapes: U distinct images, M prompt positions, E the language model's width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

PAD = -1
"""This fills the rows of a table of tokens to one length."""


class Prompt(NamedTuple):
    vectors_UME: Tensor
    is_real_UM: Tensor
    """This is false at padding, to which nothing may attend."""
    lengths_U: Tensor
    """Each prompt takes up so many of a causal model's positions, and its caption follows them."""

    @classmethod
    def of_vectors(cls, vectors_UME: Tensor) -> "Prompt":
        is_real_UM = torch.ones_like(vectors_UME[..., 0], dtype=torch.bool)
        return cls(vectors_UME, is_real_UM, is_real_UM.sum(1))

    @classmethod
    def of_tokens(cls, tokens_UM: Tensor, embedding: nn.Module) -> "Prompt":
        """Returns the prompt for a table of fixed width, in which any position may hold `PAD`."""
        lengths_U = torch.full_like(tokens_UM[:, 0], tokens_UM.shape[1])
        return cls(embedding(tokens_UM.clamp(min=0)), tokens_UM != PAD, lengths_U)

    @classmethod
    def of_texts(cls, tokens_UM: Tensor, embedding: nn.Module) -> "Prompt":
        """Returns the prompt for texts that are padded at their ends to the batch's longest.

        That padding takes up no positions, so a caption does not depend on the batch.
        """
        prompt = cls.of_tokens(tokens_UM, embedding)
        return prompt._replace(lengths_U=prompt.is_real_UM.sum(1))

    @property
    def positions_UM(self) -> Tensor:
        images, width = self.is_real_UM.shape
        return torch.arange(width, device=self.is_real_UM.device).expand(images, -1)

    def followed_by(self, other: "Prompt") -> "Prompt":
        vectors_UME = torch.cat([self.vectors_UME, other.vectors_UME], dim=1)
        is_real_UM = torch.cat([self.is_real_UM, other.is_real_UM], dim=1)
        return Prompt(vectors_UME, is_real_UM, self.is_real_UM.shape[1] + other.lengths_U)
