"""SigLIP-base (Zhai et al., 2023), whose image embeddings lie in one space with those of text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.siglip_towers import TOKENS, TextTower, VisionTower, with_weights
from phicap.inputs.weights import HubFile, beside_weights, download, read_weights

WEIGHTS = HubFile(
    "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", "2c63cb7d"
)
TOKENIZER = replace(WEIGHTS, name="tokenizer.json", checksum="c6e405cb")
PAD = "</s>"  # SigLIP was trained on texts that are padded with this token.


class SigLIPBase(Encoder):
    width = 768
    mean = std = (0.5, 0.5, 0.5)
    map_channels = 768
    map_stride = 16
    source = WEIGHTS
    tokenizer_files = (TOKENIZER,)

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        return with_weights(VisionTower, weights, "vision_model.")

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features_BD, patches_BTD = self.network(pixels)
        return features_BD, patches_BTD.mT.reshape(-1, *self.map_shape())

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        tower, tokenizer = self.text_tower
        ids = torch.tensor([tokenizer.encode(text).ids for text in texts], device=self.device)
        with self.in_precision():
            return nn.functional.normalize(tower(ids).float()).cpu()

    @cached_property
    def text_tower(self) -> tuple[nn.Module, Any]:
        """The text tower and its tokenizer, which are loaded on first use."""
        from tokenizers import Tokenizer

        weights = self.settings.weights
        tokenizer = Tokenizer.from_file(str(beside_weights(TOKENIZER, weights, self.settings.name)))
        tokenizer.enable_truncation(TOKENS)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(PAD), length=TOKENS)
        file = weights or download(WEIGHTS, self.settings.name)
        tower = with_weights(TextTower, read_weights(file), "text_model.")
        return tower.float().eval().to(self.device), tokenizer
