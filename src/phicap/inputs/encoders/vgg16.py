"""VGG-16's fc7, the phi-LSTM paper's encoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.models import VGG16_Weights, vgg16

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.weights import HubFile, TorchvisionFile, undamaged

TORCHVISION = TorchvisionFile(VGG16_Weights.IMAGENET1K_V1.url)
TIMM_LAYERS = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


class VGG16(Encoder):
    width = 4096
    map_channels = 512
    map_stride = 16
    source = HubFile("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "57b02691")

    @classmethod
    def published_checksum(cls) -> str:
        """Returns the checksum of torchvision's file, whichever file is used.

        timm's file holds the same numbers, so runs and caches know both by one checksum.
        """
        return TORCHVISION.checksum

    def published_file(self) -> Path | None:
        """Returns torchvision's file if this machine has it, to save a download of timm's."""
        if TORCHVISION.path.exists():
            return undamaged(TORCHVISION.path, TORCHVISION.checksum)
        return super().published_file()

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        with torch.device("meta"):  # Skips the initialisation of 138 million weights.
            network: nn.Module = vgg16()
        network.load_state_dict(as_torchvision(weights), assign=True)
        network.set_submodule("classifier.6", nn.Identity())  # Leaves fc7 after its ReLU.
        # The convolutions take three fifths of the time on a CPU with their channels last.
        return network.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns fc7, and conv5_3 as the map, each after its ReLU."""
        # The resizing is skipped. At 224 pixels it changes nothing, and its gradient is not
        # repeatable on CUDA.
        convolutions, _resizing, classifier = self.network.children()
        *layers, pooling = convolutions.children()
        maps = nn.Sequential(*layers)(pixels)
        return classifier(pooling(maps).flatten(1)), maps


def as_torchvision(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Returns the weights with torchvision's names and shapes, if they have timm's.

    timm has other names for fc6 to fc8, and keeps the first two as convolutions.
    """
    renamed = dict(weights)
    for old, new in TIMM_LAYERS.items():
        if {f"{old}.weight", f"{old}.bias"} <= renamed.keys():
            renamed[f"{new}.weight"] = renamed.pop(f"{old}.weight").flatten(1)
            renamed[f"{new}.bias"] = renamed.pop(f"{old}.bias")
    return renamed
