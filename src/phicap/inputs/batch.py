"""A batch holds images as a model reads them, and is drawn from a table of a split's images.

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
"""Both "boxes" and "region_vectors" say that a model reads more of a region than its phrase."""
Regions = Sequence[Sequence[Region]]
TENSORS = ("index", "features", "pixels", "maps", "patches", "detections")
BY_IMAGE = ("patches", "regions", "photos")
nothing = partial(torch.empty, 0)


@dataclass(frozen=True)
class ImageBatch:
    """Holds a model's inputs, in training with a row for each caption. Unneeded ones are empty.

    An image's patches and regions are held once, however many rows it has.
    """

    index: Tensor
    """This gives each row's place among the distinct images (B)."""
    features: Tensor = field(default_factory=nothing)
    """Each row has its image's features (B, D)."""
    pixels: Tensor = field(default_factory=nothing)
    """The pixels (B, 3, H, W) are resized and normalised as for the encoder."""
    maps: Tensor = field(default_factory=nothing)
    """These are the encoder's feature maps (B, C, H, W)."""
    patches: Tensor = field(default_factory=nothing)
    """Each distinct image's patches (U, P, C) are listed row by row."""
    regions: Regions = ()
    """Each distinct image has its regions here, the most salient first."""
    detections: Tensor = field(default_factory=nothing)
    """These are the detector's maps (B, C, H, W), which `search.check` reads."""
    photos: Sequence[Any] = ()
    """Each distinct image is here as a Pillow image or, if the encoder is trained, as pixels."""

    @classmethod
    def of_regions(cls, regions: Regions) -> Self:
        return cls(torch.arange(len(regions)), regions=regions)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | list[int]) -> "ImageBatch":
        distinct, index = self.index[rows].unique(return_inverse=True)

        def by_row(values: Tensor) -> Tensor:
            return values[rows] if len(values) else values

        def by_image(values: Sequence[T]) -> Sequence[T]:
            return [values[image] for image in distinct.tolist()] if values else ()

        return ImageBatch(
            index,
            features=by_row(self.features),
            pixels=by_row(self.pixels),
            maps=by_row(self.maps),
            patches=self.patches[distinct] if len(self.patches) else self.patches,
            regions=by_image(self.regions),
            detections=by_row(self.detections),
            photos=by_image(self.photos),
        )

    def to(self, device: torch.device | str) -> Self:
        return self._each_tensor(partial(on_device, device=torch.device(device)))

    def pin_memory(self) -> Self:
        """Returns the batch in pinned memory. `DataLoader` calls this by name."""
        return self._each_tensor(Tensor.pin_memory)

    def _each_tensor(self, change: Callable[[Tensor], Tensor]) -> Self:
        photos = [change(photo) if isinstance(photo, Tensor) else photo for photo in self.photos]
        tensors: dict[str, Any] = {name: change(getattr(self, name)) for name in TENSORS}
        return replace(self, **tensors, photos=photos)


@dataclass(frozen=True)
class Column(Generic[T]):
    """Holds one input of a split's images. Image `i` has `matrix[rows[i]]`, read on demand."""

    matrix: NDArray[Any]
    rows: NDArray[np.intp]
    decode: Callable[[NDArray[Any]], T]

    @classmethod
    def of_objects(cls, items: Sequence[Any], decode: Callable[[list[Any]], T]) -> Self:
        places = np.arange(len(items))
        return cls(places, places, lambda chosen: decode([items[at] for at in chosen.tolist()]))

    @staticmethod
    def joined(first: "Column[Regions]", second: "Column[Regions]") -> "Column[Regions]":
        """Returns a column of regions with the images of `first`, and then those of `second`."""

        def regions_of(image: int) -> Sequence[Region]:
            return first[[image]][0] if image < len(first) else second[[image - len(first)]][0]

        return Column.by_image(regions_of, len(first) + len(second))

    @staticmethod
    def by_image(regions_of: Callable[[int], Sequence[Region]], count: int) -> "Column[Regions]":
        """Returns a column that makes each image's regions when they are asked for."""
        places = np.arange(count)
        return Column(places, places, lambda images: list(map(regions_of, images.tolist())))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, images: Sequence[int]) -> T:
        return self.decode(np.asarray(self.matrix[self.rows[list(images)]]))

    def shuffled(self, seed: int) -> Self:
        """Returns a column in which each image has another image's row."""
        order = np.random.default_rng(seed).permutation(len(self))
        rows = np.empty_like(self.rows)
        rows[order] = self.rows[np.roll(order, 1)]
        return replace(self, rows=rows)


def feature_column(matrix: NDArray[Any], rows: NDArray[np.intp]) -> Column[Tensor]:
    return Column(matrix, rows, lambda stored: torch.from_numpy(np.asarray(stored, np.float32)))


@dataclass(frozen=True)
class ImageTable:
    """Holds all images of a split. Indexing it gives a batch."""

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
        inputs = {
            name: column[distinct.tolist() if name in BY_IMAGE else images]
            for name, column in self._columns().items()
        }
        return ImageBatch(torch.from_numpy(index), **inputs)

    def shuffled(self, seed: int) -> Self:
        """Gives each image another's inputs, as a control that leaves only the language prior."""
        shuffled = {name: column.shuffled(seed) for name, column in self._columns().items()}
        return replace(self, **shuffled)

    def _columns(self) -> dict[str, Column[Any]]:
        """Returns the columns that are present, by name."""
        return {name: column for name, column in vars(self).items() if column}
