"""ResNet-50's pooled last stage."""

from torch import Tensor, nn
from torchvision.models import resnet50

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.weights import HubFile


class ResNet50(Encoder):
    width = 2048
    map_channels = 2048
    map_stride = 32
    # timm's ResNet-50 has torchvision's layers and names, so a file from either one loads.
    source = HubFile(
        "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", "773525d5"
    )

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        network: nn.Module = resnet50()
        network.load_state_dict(weights)
        return network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        *stages, pooling, _classifier = self.network.children()
        maps = nn.Sequential(*stages)(pixels)
        return pooling(maps).flatten(1), maps
