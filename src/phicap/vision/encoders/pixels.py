"""One layer of seeded random filters, for generated scenes. It needs no download."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.vision.encoders.base import Encoder
from phicap.vision.identity import Preprocessing

EDGE_FILTERS, COLOUR_FILTERS, KERNEL, STRIDE, GRID = 192, 16, 5, 2, 3


class _Filters(nn.Module):
    kernels: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Stored runs rebuild these weights, and RandomState's stream is the same in every
        # NumPy release. torch makes no such promise.
        shape = (EDGE_FILTERS + COLOUR_FILTERS, 3, KERNEL, KERNEL)
        kernels = torch.from_numpy(np.random.RandomState(0).standard_normal(shape)) / KERNEL
        # A kernel that sums to zero ignores flat colour: it sees edges, and so shapes.
        kernels[:EDGE_FILTERS] -= kernels[:EDGE_FILTERS].mean(dim=(2, 3), keepdim=True)
        self.register_buffer("kernels", kernels)

    def responses(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        maps = functional.conv2d(pixels, self.kernels, stride=STRIDE, padding=KERNEL // 2)
        return maps[:, :EDGE_FILTERS], maps[:, EDGE_FILTERS:].relu()

    def forward(self, pixels: Tensor) -> Tensor:
        """What is there, from the strongest edges anywhere; and where, from a grid of colour."""
        edges, colours = self.responses(pixels)
        what, where = edges.amax(dim=(2, 3)), functional.adaptive_avg_pool2d(colours, GRID)
        return torch.cat([what, where.flatten(1)], dim=1)


class Pixels(Encoder):
    width = EDGE_FILTERS + COLOUR_FILTERS * GRID * GRID
    map_channels, map_stride = EDGE_FILTERS + COLOUR_FILTERS, 8
    source = None
    preprocessing = Preprocessing(size=96, mean=(1.0, 1.0, 1.0), std=(0.5, 0.5, 0.5))

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        return _Filters()

    def feature_map(self, pixels: Tensor) -> Tensor:
        edges, colours = cast(_Filters, self.network).responses(pixels)
        patch = self.map_stride // STRIDE
        pooled = [functional.max_pool2d(edges, patch), functional.avg_pool2d(colours, patch)]
        return torch.cat(pooled, dim=1)


ENCODER = Pixels
