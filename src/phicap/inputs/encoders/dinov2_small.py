"""DINOv2-small: the class token, then the mean of the patch tokens, after the last layer norm."""

import torch
from torch import Tensor, nn

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.weights import HubFile, built_from


class DINOv2Small(Encoder):
    width = 768
    map_channels = 384
    map_stride = 14
    source = HubFile(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fc"
    )

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        # Imported here because it takes seconds, and runs on stored features never need it.
        from transformers import Dinov2Config, Dinov2Model

        # The config is spelled out, so that a weights file is all that an offline machine needs.
        config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
        return built_from(Dinov2Model, config, weights)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens_BTK: Tensor = self.network(pixels).last_hidden_state
        class_BK = tokens_BTK[:, 0]
        patches_BPK = tokens_BTK[:, 1:]
        features_BD = torch.cat([class_BK, patches_BPK.mean(1)], dim=1)
        return features_BD, patches_BPK.mT.reshape(-1, *self.map_shape())
