"""An image's features are standardised and given dropout before a decoder sees them."""

import torch
from torch import Tensor, nn

from phicap.nn.fast_cpu import Dropout

# A feature that hardly varies in training, such as a dead ReLU, must not explode on a new image.
SMALLEST_RELATIVE_STD = 0.1


class FeatureInput(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))
        self.dropout = Dropout(dropout)

    def standardise(self, mean: Tensor, std: Tensor) -> None:
        self.mean.copy_(mean)
        if std.any():
            self.std.copy_(std.clamp(min=SMALLEST_RELATIVE_STD * float(std.mean())))

    def of_maps(self, maps_BDHW: Tensor) -> Tensor:
        return self.forward(maps_BDHW.movedim(1, -1)).movedim(-1, 1)

    def forward(self, features_BD: Tensor) -> Tensor:
        standard_BD: Tensor = self.dropout((features_BD - self.mean) / self.std)
        return standard_BD
