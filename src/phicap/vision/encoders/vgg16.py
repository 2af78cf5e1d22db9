"""VGG-16's fc7, the paper's encoder."""

import torch
from torch import Tensor, nn
from torchvision.models import VGG16_Weights, vgg16

from phicap.vision.encoders.base import Encoder
from phicap.vision.weights import TorchvisionFile


class VGG16(Encoder):
    width = 4096
    map_channels, map_stride = 512, 16
    source = TorchvisionFile(VGG16_Weights.IMAGENET1K_V1.url)

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        with torch.device("meta"):  # Skips the initialisation of 138 million weights.
            network: nn.Module = vgg16()
        network.load_state_dict(weights, assign=True)
        network.set_submodule("classifier.6", nn.Identity())  # Leaves fc7 after its ReLU.
        return network

    def feature_map(self, pixels: Tensor) -> Tensor:
        """conv5_3 after its ReLU."""
        *layers, _pooling = self.network.get_submodule("features").children()
        maps: Tensor = nn.Sequential(*layers)(pixels)
        return maps

    def features_and_map(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        maps, (convolutions, resizing, classifier) = (
            self.feature_map(pixels),
            self.network.children(),
        )
        *_, pooling = convolutions.children()
        return classifier(resizing(pooling(maps)).flatten(1)), maps


ENCODER = VGG16
