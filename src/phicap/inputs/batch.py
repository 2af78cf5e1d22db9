"""A batch of images as a model reads them, and the table that batches are drawn from.

Shapes: B rows, U distinct images, D features, P patches, C channels, H × W places.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phicap.data.regions import Region
from phicap.utils.devices import on_device

T = TypeVar("T")
Need = Literal["features", "patches", "pixels", "photos", "regions", "boxes", "region_vectors"]
"""The last two say that a model reads more of its regions than their phrases."""
Regions = Sequence[Sequence[Region]]
TENSORS = ("index", "features", "pixels", "maps", "patches", "detections")
BY_IMAGE = ("patches", "regions", "photos")
nothing = partial(torch.empty, 0)


@dataclass(frozen=True)
class ImageBatch:
    """In training it has a row for each caption. What the model does not need is empty.

    An image's patches and regions are held once, however many rows it has.
    """

    index: Tensor
    """(B): each row's place among the distinct images."""
    features: Tensor = field(default_factory=nothing)
    """(B, D)"""
    pixels: Tensor = field(default_factory=nothing)
    """(B, 3, H, W), resized and normalised as for the encoder."""
    maps: Tensor = field(default_factory=nothing)
    """(B, C, H, W): the encoder's feature maps."""
    patches: Tensor = field(default_factory=nothing)
    """(U, P, C), row by row."""
    regions: Regions = ()
    """Each distinct image's, the most confident first."""
    detections: Tensor = field(default_factory=nothing)
    """(B, C, H, W): the detector's maps, for `search.check`."""
    photos: Sequence[Any] = ()
    """Each distinct image's: a Pillow image or, for an encoder that is trained, its pixels."""

    @classmethod
    def of_regions(cls, regions: Regions) -> Self:
        return cls(torch.arange(len(regions)), regions=regions)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | list[int]) -> "ImageBatch":
        distinct, index = self.index[rows].unique(return_inverse=True)
        by_row = self.features, self.pixels, self.maps, self.detections
        features, pixels, maps, detections = (x[rows] if len(x) else x for x in by_row)
        patches = self.patches[distinct] if len(self.patches) else self.patches
        by_image = self.regions, self.photos
        regions, photos = ([x[at] for at in distinct.tolist()] if x else () for x in by_image)
        return ImageBatch(index, features, pixels, maps, patches, regions, detections, photos)

    def to(self, device: torch.device | str) -> Self:
        return self._each_tensor(partial(on_device, device=torch.device(device)))

    def pin_memory(self) -> Self:
        """For `DataLoader`."""
        return self._each_tensor(Tensor.pin_memory)

    def _each_tensor(self, change: Callable[[Tensor], Tensor]) -> Self:
        photos = [change(x) if isinstance(x, Tensor) else x for x in self.photos]
        tensors: dict[str, Any] = {name: change(getattr(self, name)) for name in TENSORS}
        return replace(self, **tensors, photos=photos)


@dataclass(frozen=True)
class Column(Generic[T]):
    """One input of a split's images. Image `i` has `matrix[rows[i]]`, which is read on demand."""

    matrix: NDArray[Any]
    rows: NDArray[np.intp]
    decode: Callable[[NDArray[Any]], T]

    @classmethod
    def of_objects(cls, items: Sequence[object], decode: Callable[[NDArray[Any]], T]) -> Self:
        return cls(np.fromiter(items, object, len(items)), np.arange(len(items)), decode)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, images: Sequence[int]) -> T:
        return self.decode(np.asarray(self.matrix[self.rows[list(images)]]))

    def shuffled(self, seed: int) -> Self:
        """Each image gets another's row."""
        order = np.random.default_rng(seed).permutation(len(self))
        rows = np.empty_like(self.rows)
        rows[order] = self.rows[np.roll(order, 1)]
        return replace(self, rows=rows)


def feature_column(matrix: NDArray[Any], rows: NDArray[np.intp]) -> Column[Tensor]:
    return Column(matrix, rows, lambda stored: torch.from_numpy(np.asarray(stored, np.float32)))


@dataclass(frozen=True)
class ImageTable:
    """All images of a split. Indexing it gives a batch."""

    features: Column[Tensor] | None = None
    pixels: Column[Tensor] | None = None
    maps: Column[Tensor] | None = None
    patches: Column[Tensor] | None = None
    regions: Column[Regions] | None = None
    detections: Column[Tensor] | None = None
    photos: Column[Sequence[Any]] | None = None

    def __len__(self) -> int:
        return len(next(filter(None, vars(self).values()), ()))

    def __getitem__(self, images: Sequence[int]) -> ImageBatch:
        distinct, index = np.unique(list(images), return_inverse=True)
        read = {
            name: column[distinct.tolist() if name in BY_IMAGE else images]
            for name, column in vars(self).items()
            if column
        }
        return ImageBatch(torch.from_numpy(index), **read)

    def first(self, images: int) -> Self:
        columns = {name: x for name, x in vars(self).items() if x}
        return replace(self, **{x: replace(y, rows=y.rows[:images]) for x, y in columns.items()})

    def shuffled(self, seed: int) -> Self:
        """A control, which leaves a model only the language prior."""
        return replace(self, **{name: x.shuffled(seed) for name, x in vars(self).items() if x})
