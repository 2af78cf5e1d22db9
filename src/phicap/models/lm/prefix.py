"""The prefix is a few learned vectors that stand for an image in a language model's prompt.

Shapes: U distinct images, D features, P patches, C channels, K width, M vectors of the prefix,
E the language model's width, V its vocabulary.
"""

import torch
from torch import Tensor, nn

from phicap.models.base import InputShape
from phicap.models.lm.settings import LMSettings
from phicap.nn.attention import PatchProjection


class Prefix(PatchProjection):
    """Learned queries, each with the image's features added, attend to its patches."""

    content_layer = "patch"

    def __init__(self, settings: LMSettings, shape: InputShape, embeddings_VE: Tensor) -> None:
        """The prefix takes its width and its scale from the language model's `embeddings_VE`."""
        width = settings.width
        super().__init__(shape.channels, width, settings.feature_dropout)
        self.scale = float(embeddings_VE.std())
        self.image = nn.Linear(shape.features, width)
        self.queries = nn.Parameter(torch.randn(settings.prefix_length, width))
        self.layer = nn.TransformerDecoderLayer(
            width, settings.attention_heads, 2 * width, settings.dropout, batch_first=True
        )
        self.output = nn.Linear(width, embeddings_VE.shape[1])

    def forward(self, features_UD: Tensor, patches_UPC: Tensor) -> Tensor:
        memory_UPK = self.project(patches_UPC)
        queries_UMK = self.queries + self.image(features_UD)[:, None]
        found_UMK = self.layer(queries_UMK, memory_UPK)
        prefix_UME: Tensor = self.scale * self.output(found_UMK)
        return prefix_UME
