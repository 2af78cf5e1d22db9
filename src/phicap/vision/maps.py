"""The encoder's feature maps, at one byte a value.

Shapes: B images, C channels, H × W patches.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phicap.vision.encoders.base import Encoder
from phicap.vision.rows import Rows
from phicap.vision.store import EncoderStore, FeatureStore

LEVELS = 255
IMAGES_FOR_STATISTICS = 256


class FeatureMaps(Rows):
    def __getitem__(self, images: Sequence[int]) -> Tensor:
        return expand(self.read(images))

    def mean_and_std(self) -> tuple[Tensor, Tensor]:
        """Of each channel, over a sample of the images."""
        sample = range(0, len(self), 1 + len(self) // IMAGES_FOR_STATISTICS)
        std, mean = torch.std_mean(self[sample], dim=(0, 2, 3))
        return mean, std


class MapStore(EncoderStore):
    def __init__(self, encoder: Encoder, also: FeatureStore | None = None) -> None:
        """`also` is handed the features of the photos that are encoded here."""
        super().__init__(encoder, "maps", _row_type(encoder.map_shape()), "rows.bin")
        self.also = also
        self._wanted: set[bytes] = set()
        self._features: dict[bytes, NDArray[np.float32]] = {}

    def fill(self, paths: Sequence[Path], label: str) -> set[Path]:
        self._wanted = self.also.missing(paths) if self.also else set()
        return super().fill(paths, label)

    def maps(self, paths: Sequence[Path], label: str = "feature maps") -> FeatureMaps:
        return FeatureMaps(*self.encoded(paths, label))

    def encode(self, pixels: Sequence[Tensor]) -> NDArray[np.void]:
        return compact(self.encoder.encode_maps(pixels))

    def make_rows(self, keys: Sequence[bytes], pixels: Sequence[Tensor]) -> NDArray[np.void]:
        if self.also is None:
            return self.encode(pixels)
        features_BD, maps_BCHW = self.encoder.encode_both(pixels)
        made = zip(keys, features_BD.numpy(), strict=True)
        self._features = {key: row for key, row in made if key in self._wanted}
        return compact(maps_BCHW)

    def before_write(self) -> None:
        """The features are stored first, so that a stop never leaves a map without them."""
        if self.also:
            self.also.add(self._features)
            self._features = {}


def compact(maps_BCHW: Tensor) -> NDArray[np.void]:
    """Each image's channel has its own range, so that no large channel blurs the others."""
    low = maps_BCHW.amin(dim=(2, 3), keepdim=True)
    step = (maps_BCHW.amax(dim=(2, 3), keepdim=True) - low) / LEVELS
    rows = np.empty(len(maps_BCHW), _row_type(maps_BCHW.shape[1:]))
    rows["low"], rows["step"] = low.numpy(), step.numpy()
    rows["levels"] = ((maps_BCHW - low) / step).nan_to_num(0).round().clamp(0, LEVELS).numpy()
    return rows


def expand(rows: NDArray[np.void]) -> Tensor:
    low, step, levels = unpacked(rows)
    return levels.float().mul_(step).add_(low)


def unpacked(rows: NDArray[np.void]) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(rows[x].copy()) for x in ("low", "step", "levels"))


def _row_type(shape: Sequence[int]) -> np.dtype[np.void]:
    each = (shape[0], 1, 1)
    return np.dtype([("low", "<f4", each), ("step", "<f4", each), ("levels", "u1", tuple(shape))])
