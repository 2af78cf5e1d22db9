"""SigLIP-base (Zhai et al., 2023), whose image embeddings lie in one space with those of text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.weights import HubFile, beside_weights, built_from, read_weights
from phicap.utils.devices import without_tf32

WEIGHTS = HubFile(
    "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", "2c63cb7d"
)
TOKENIZER = replace(WEIGHTS, name="tokenizer.json", checksum="c6e405cb")
TOKENS, PAD = 64, "</s>"  # It was trained on texts padded so, and reads the last token's state.


class SigLIPBase(Encoder):
    width = 768
    mean = std = (0.5, 0.5, 0.5)
    map_channels, map_stride = 768, 16
    source = WEIGHTS

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        from transformers import SiglipVisionConfig, SiglipVisionModel

        return built_from(SiglipVisionModel, SiglipVisionConfig(), weights)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(pixels)
        return output.pooler_output, output.last_hidden_state.mT.reshape(-1, *self.map_shape())

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        tower, tokenizer = self.text_tower
        ids = torch.tensor([tokenizer.encode(text).ids for text in texts], device=self.device)
        with without_tf32():
            return nn.functional.normalize(tower(ids).pooler_output).cpu()

    @cached_property
    def text_tower(self) -> tuple[nn.Module, Any]:
        from tokenizers import Tokenizer
        from transformers import SiglipTextConfig, SiglipTextModel

        weights = self.settings.weights
        tokenizer = Tokenizer.from_file(str(beside_weights(TOKENIZER, weights, self.settings.name)))
        tokenizer.enable_truncation(TOKENS)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(PAD), length=TOKENS)
        with torch.random.fork_rng(devices=[]):
            state = read_weights(weights or WEIGHTS.fetch())
            tower = built_from(
                SiglipTextModel, SiglipTextConfig(bos_token_id=1, eos_token_id=1), state
            )
        return tower.float().eval().to(self.device), tokenizer
