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

    @classmethod
    def of_vectors(cls, vectors_UME: Tensor) -> "Prompt":
        return cls(vectors_UME, torch.ones_like(vectors_UME[..., 0], dtype=torch.bool))

    @classmethod
    def of_tokens(cls, tokens_UM: Tensor, embedding: nn.Module) -> "Prompt":
        """Returns the prompt for texts, whose tokens may have `PAD` anywhere among them."""
        return cls(embedding(tokens_UM.clamp(min=0)), tokens_UM != PAD)

    def followed_by(self, other: "Prompt") -> "Prompt":
        vectors_UME = torch.cat([self.vectors_UME, other.vectors_UME], dim=1)
        is_real_UM = torch.cat([self.is_real_UM, other.is_real_UM], dim=1)
        return Prompt(vectors_UME, is_real_UM)
