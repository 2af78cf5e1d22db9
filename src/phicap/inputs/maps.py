"""The encoder's feature maps are stored at one byte a value.

Shapes: B images, C channels, H × W = P patches.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from phicap.inputs.batch import Column
from phicap.inputs.cache import EncoderStore, FeatureStore
from phicap.inputs.encoders.base import Encoder

LEVELS = 255


class MapStore(EncoderStore):
    label = "feature maps"

    def __init__(self, encoder: Encoder, also: FeatureStore | None = None) -> None:
        """`also` is handed the features of the photos that are encoded here."""
        super().__init__(encoder, "maps", _row_type(encoder.map_shape()), "rows.bin")
        self.also = also
        self._wanted: set[bytes] = set()
        self._features: dict[bytes, NDArray[np.float32]] = {}

    def fill(self, paths: Sequence[Path]) -> set[Path]:
        self._wanted = self.also.missing(paths) if self.also else set()
        return super().fill(paths)

    def maps(self, paths: Sequence[Path]) -> Column[Tensor]:
        return Column(*self.encoded(paths), expand)

    def patches(self, paths: Sequence[Path], grid: int) -> Column[Tensor]:
        return Column(*self.encoded(paths), partial(pooled_patches, grid=grid))

    def make_rows(self, keys: Sequence[bytes], pixels: Sequence[Tensor]) -> NDArray[np.void]:
        features_BD, maps_BCHW = self.encoder.encode(pixels)
        made = zip(keys, features_BD.numpy(), strict=True)
        self._features = {key: row for key, row in made if key in self._wanted}
        return compact(maps_BCHW)

    def before_write(self) -> None:
        """The features are stored first, so that a stop never leaves a map without them."""
        if self.also:
            self.also.add(self._features)
            self._features = {}


def maps_as_stored(encoder: Encoder, images: Sequence[Image.Image]) -> Tensor:
    """Returns the maps of open images, rounded as the cache would round them."""
    _, maps_BCHW = encoder.encode([encoder.pixels(image) for image in images])
    return expand(compact(maps_BCHW))


def compact(maps_BCHW: Tensor) -> NDArray[np.void]:
    """Returns the maps as rows of bytes.

    Each image's channel has its own range, so that no large channel blurs the others.
    """
    low = maps_BCHW.amin(dim=(2, 3), keepdim=True)
    step = (maps_BCHW.amax(dim=(2, 3), keepdim=True) - low) / LEVELS
    rows = np.empty(len(maps_BCHW), _row_type(maps_BCHW.shape[1:]))
    rows["low"] = low.numpy()
    rows["step"] = step.numpy()
    rows["levels"] = ((maps_BCHW - low) / step).nan_to_num(0).round().clamp(0, LEVELS).numpy()
    return rows


def expand(rows: NDArray[np.void]) -> Tensor:
    low, step, levels = _unpacked(rows)
    return levels.float().mul_(step).add_(low)


def pooled_patches(rows: NDArray[np.void], grid: int) -> Tensor:
    """Returns patches (B, P, C), averaged down to `grid` a side if the stored maps have more."""
    low, step, levels = _unpacked(rows)
    side = levels.shape[-1]
    # Pooling comes before the scaling, so that fewer values are scaled.
    pooled_BCP = levels.flatten(2).float() @ pooling_matrix(side, grid)
    return pooled_BCP.mul_(step[..., 0]).add_(low[..., 0]).mT.contiguous()


def pooling_matrix(side: int, grid: int) -> Tensor:
    """Returns the matrix that averages a flattened map down to at most `grid` patches a side.

    A product is quicker than adaptive pooling, whose gradient is also not repeatable on CUDA.
    """
    each_patch = torch.eye(side * side).view(-1, side, side)
    return functional.adaptive_avg_pool2d(each_patch, min(grid, side)).flatten(1)


def _unpacked(rows: NDArray[np.void]) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(rows[name].copy()) for name in ("low", "step", "levels"))


def _row_type(shape: Sequence[int]) -> np.dtype[np.void]:
    per_channel = (shape[0], 1, 1)
    return np.dtype(
        [("low", "<f4", per_channel), ("step", "<f4", per_channel), ("levels", "u1", tuple(shape))]
    )
