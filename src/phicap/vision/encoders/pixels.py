"""One layer of seeded random filters, for generated scenes. It needs no download."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.vision.encoders.base import Encoder
from phicap.vision.identity import Preprocessing

EDGE_FILTERS, COLOUR_FILTERS, KERNEL, GRID = 192, 16, 5, 3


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

    def forward(self, pixels: Tensor) -> Tensor:
        """What is there, from the strongest edges anywhere; and where, from a grid of colour."""
        maps = functional.conv2d(pixels, self.kernels, stride=2, padding=KERNEL // 2)
        what = maps[:, :EDGE_FILTERS].amax(dim=(2, 3))
        where = functional.adaptive_avg_pool2d(maps[:, EDGE_FILTERS:].relu(), GRID)
        return torch.cat([what, where.flatten(1)], dim=1)


class Pixels(Encoder):
    width = EDGE_FILTERS + COLOUR_FILTERS * GRID * GRID
    source = None
    preprocessing = Preprocessing(size=96, mean=(1.0, 1.0, 1.0), std=(0.5, 0.5, 0.5))

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        return _Filters()


ENCODER = Pixels
