"""What a model with attention reads of an image: its features, and its grid of patches.

Shapes: B images, U distinct images, D features, C channels, P patches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from phicap.vision.features import Features
from phicap.vision.maps import IMAGES_FOR_STATISTICS, FeatureMaps, unpacked


@dataclass(frozen=True)
class View:
    """A batch. An image that is in it once for each of its captions has its patches only once."""

    features_BD: Tensor
    patches: Tensor
    """(U, P, C), row by row. A model's `PatchInput` turns them into its keys and values."""
    rows_B: Tensor

    def __len__(self) -> int:
        return len(self.features_BD)

    def __getitem__(self, images: slice) -> "View":
        distinct, rows_B = self.rows_B[images].unique(return_inverse=True)
        return View(self.features_BD[images], self.patches.index_select(0, distinct), rows_B)

    def __iter__(self) -> Iterator["View"]:
        return (self[at : at + 1] for at in range(len(self)))


@dataclass(frozen=True)
class Views(Features):
    maps: FeatureMaps
    grid: int

    @classmethod
    def of(cls, features: Features, maps: FeatureMaps, grid: int) -> "Views":
        return cls(features.matrix, features.rows, maps, grid)

    def __getitem__(self, images: Sequence[int]) -> View:  # type: ignore[override]
        distinct, rows_B = np.unique(list(images), return_inverse=True)
        patches_UPC = patches_of(self.maps.read(distinct.tolist()), self.grid)
        return View(self.vectors(images), patches_UPC, torch.from_numpy(rows_B))

    def shuffled(self, seed: int) -> Self:
        return replace(super().shuffled(seed), maps=self.maps.shuffled(seed))

    def patch_mean_and_std(self) -> tuple[Tensor, Tensor]:
        sample = range(0, len(self), 1 + len(self) // IMAGES_FOR_STATISTICS)
        std, mean = torch.std_mean(self[sample].patches, dim=(0, 1), correction=0)
        return mean, std


def patches_of(rows: NDArray[np.void], grid: int) -> Tensor:
    """Stored maps, averaged down to `grid` patches a side if they have more."""
    low, step, levels = unpacked(rows)
    side = levels.shape[-1]
    # As one product, which is several times quicker than pooling, and before the scaling.
    each_patch = torch.eye(side * side).view(-1, side, side)
    pooling = functional.adaptive_avg_pool2d(each_patch, min(grid, side)).flatten(1)
    pooled_UCP = levels.flatten(2).float() @ pooling
    return pooled_UCP.mul_(step[..., 0]).add_(low[..., 0]).mT.contiguous()
