"""DINOv2-small: the class token, then the mean of the patch tokens, after the last layer norm."""

import torch
from torch import Tensor, nn

from phicap.vision.encoders.base import Encoder
from phicap.vision.weights import HubFile, quietly


class _Pooled(nn.Module):
    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, pixels: Tensor) -> Tensor:
        return _pooled(self.transformer(pixels).last_hidden_state)


def _pooled(tokens_BTK: Tensor) -> Tensor:
    return torch.cat([tokens_BTK[:, 0], tokens_BTK[:, 1:].mean(1)], dim=1)


class DINOv2Small(Encoder):
    width = 768
    map_channels, map_stride = 384, 14
    source = HubFile(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fc"
    )

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        # Imported here because it takes seconds, and runs on stored features never need it.
        from transformers import Dinov2Config, Dinov2Model

        # Spelled out, so that a weights file is all that an offline machine needs.
        config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
        # Not `load_state_dict`: the layers' names differ between releases of transformers.
        with quietly():
            transformer, report = Dinov2Model.from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True
            )
        if report["missing_keys"]:
            raise RuntimeError(f"Missing: {report['missing_keys']}")
        return _Pooled(transformer)

    def feature_map(self, pixels: Tensor) -> Tensor:
        return self.features_and_map(pixels)[1]

    def features_and_map(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens_BTK: Tensor = self.network.get_submodule("transformer")(pixels).last_hidden_state
        return _pooled(tokens_BTK), tokens_BTK[:, 1:].mT.reshape(-1, *self.map_shape())


ENCODER = DINOv2Small
