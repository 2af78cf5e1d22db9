"""One layer of seeded random filters, for generated scenes. It needs no download."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.inputs.encoders.base import Encoder

EDGE_FILTERS = 192
COLOUR_FILTERS = 16
KERNEL = 5
STRIDE = 2
GRID = 3


class Pixels(Encoder):
    takes_weights = False
    width = EDGE_FILTERS + COLOUR_FILTERS * GRID * GRID
    size = 96
    mean = (1.0, 1.0, 1.0)
    std = (0.5, 0.5, 0.5)
    map_channels = EDGE_FILTERS + COLOUR_FILTERS
    map_stride = 8

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        filters = nn.Conv2d(3, self.map_channels, KERNEL, STRIDE, KERNEL // 2, bias=False)
        # Stored runs rebuild these weights, and RandomState's stream is the same in every
        # NumPy release. torch makes no such promise.
        drawn = np.random.RandomState(0).standard_normal(filters.weight.shape)
        kernels = torch.from_numpy(drawn) / KERNEL
        # A kernel that sums to zero ignores flat colour: it sees edges, and so shapes.
        kernels[:EDGE_FILTERS] -= kernels[:EDGE_FILTERS].mean(dim=(2, 3), keepdim=True)
        filters.load_state_dict({"weight": kernels})
        return filters

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features, and a map of each patch's edges and colours.

        The features say what is there, by the strongest edges anywhere, and where it is, by a
        coarse grid of colour.
        """
        edges, colours = self.network(pixels).split([EDGE_FILTERS, COLOUR_FILTERS], dim=1)
        colours = colours.relu()
        patch = self.map_stride // STRIDE
        edge_map = functional.max_pool2d(edges, patch)
        colour_map = functional.avg_pool2d(colours, patch)
        what = edge_map.amax(dim=(2, 3))
        where = functional.avg_pool2d(colours, colours.shape[-1] // GRID)
        return torch.cat([what, where.flatten(1)], dim=1), torch.cat([edge_map, colour_map], dim=1)
