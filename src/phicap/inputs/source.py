"""Where a model's inputs come from. One source serves training, `eval` and `caption`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from PIL import Image
from torch import Tensor

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.digests import photo_keys
from phicap.data.images import ImageSource
from phicap.data.settings import DataSettings
from phicap.data.shards.paths import allow_any_order
from phicap.data.table import paths_of
from phicap.errors import ImageError, PhicapError
from phicap.inputs.batch import Column, ImageBatch, ImageTable, Need, feature_column
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.feature_files.base import FeatureFile
from phicap.inputs.identity import FOREIGN, EncoderIdentity
from phicap.inputs.maps import MapStore, compact, pooled_patches
from phicap.inputs.workers import in_workers
from phicap.utils.progress import in_batches

Photo = TypeVar("Photo")
SHUFFLE_SEED = 0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputSetup:
    """What a source may draw on."""

    data: DataSettings
    identity: EncoderIdentity
    encoder: Callable[[], Encoder]
    """This is a function, because a run on a file of features may have no encoder to load."""
    file: FeatureFile | None = None
    with_features: bool = False
    """A reranker may need the images' features, even if the model does not read them."""


class InputSource(ABC, Generic[Photo]):
    """Makes a model's batches. `Photo` is what it keeps of a new photo until a batch is full."""

    def __init__(self, data: DataSettings) -> None:
        self.data = data

    @property
    def location(self) -> Path:
        """Returns the place of the extracted inputs, to show to the user."""
        return Path(self.data.root or "")

    @abstractmethod
    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        """Checks these splits' inputs and fills the caches. Leaves out unreadable photos."""

    @abstractmethod
    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable: ...

    def training_columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        """Returns the inputs to train on. They differ if the source learned from these images."""
        return self.columns(images)

    def table(self, images: Sequence[CaptionedImage], to_train_on: bool = False) -> ImageTable:
        """Returns what the model reads of these images. `extract` must have run before."""
        table = self.training_columns(images) if to_train_on else self.columns(images)
        if not self.data.shuffle_features:
            return table
        log.warning("Features are shuffled among images. This is a control, not a model to use.")
        return table.shuffled(SHUFFLE_SEED)

    @abstractmethod
    def load(self) -> int | None:
        """Loads what new photos need. Returns the side down to which a JPEG may be decoded."""

    @abstractmethod
    def preprocess(self, image: Image.Image, source: ImageSource) -> Photo:
        """Does all that can fail for one new photo."""

    @abstractmethod
    def batch(self, photos: Sequence[Photo]) -> ImageBatch: ...


class SourceWithEncoder(InputSource[Photo]):
    """Makes batches with the help of a run's encoder, which is loaded on first use."""

    def __init__(self, setup: InputSetup) -> None:
        super().__init__(setup.data)
        self.setup = setup

    @cached_property
    def encoder(self) -> Encoder:
        return self.setup.encoder()


class EncoderSource(SourceWithEncoder[Tensor]):
    """Features and patches from the encoder's cache, features from a file, or plain pixels."""

    def __init__(self, setup: InputSetup, needs: Set[Need], grid: int) -> None:
        super().__init__(setup)
        self.needs = needs
        self.grid = grid

    @cached_property
    def _features(self) -> FeatureStore | None:
        extracts = "features" in self.needs and not self.setup.file
        return FeatureStore(self.encoder) if extracts else None

    @cached_property
    def _maps(self) -> MapStore | None:
        return MapStore(self.encoder, self._features) if "patches" in self.needs else None

    @property
    def location(self) -> Path:
        if self.setup.file:
            return self.setup.file.path
        store = self._features or self._maps
        return store.folder if store else super().location

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        if file := self.setup.file:
            self._require_fit(file)
            for split in splits:
                file.table(captions.require(split))  # It names the images that it lacks.
        if "pixels" in self.needs:
            captions = readable(captions, splits, self.encoder.preprocess)
        for store in filter(None, (self._maps, self._features)):
            captions = store.readable(captions, splits)
        return captions

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths, file = paths_of(images), self.setup.file
        if "pixels" in self.needs:
            allow_any_order(paths)
        extracted = self._features.features(paths) if self._features else None
        return ImageTable(
            features=feature_column(*file.table(images)) if file else extracted,
            patches=self._maps.patches(paths, self.grid) if self._maps else None,
            pixels=Column.of_objects(paths, self._decode) if "pixels" in self.needs else None,
        )

    def load(self) -> int | None:
        return self.encoder.least_side

    def preprocess(self, image: Image.Image, source: ImageSource) -> Tensor:
        return self.encoder.pixels(image)

    def batch(self, photos: Sequence[Tensor]) -> ImageBatch:
        read: dict[str, Any] = {"pixels": torch.stack([*photos])} if "pixels" in self.needs else {}
        if self.needs & {"features", "patches"}:
            features_BD, maps_BCHW = self.encoder.encode(photos)
            read |= {"features": features_BD} if "features" in self.needs else {}
        if "patches" in self.needs:
            # Rounded as the cache rounds, so that `caption` says what `eval` scored.
            read["patches"] = pooled_patches(compact(maps_BCHW), self.grid)
        return ImageBatch(torch.arange(len(photos)), regions=(), **read)

    def _decode(self, paths: list[Path]) -> Tensor:
        (pixels,) = in_workers(self.encoder.preprocess, [paths], ahead=False)
        return torch.stack(pixels)

    def _require_fit(self, file: FeatureFile) -> None:
        identity = self.setup.identity
        if file.is_foreign and "patches" in self.needs:
            raise PhicapError(
                f"{file.path} is not from phicap's weights, and model.attention needs the patches "
                "that go with it. Drop one of them."
            )
        if file.width != identity.width:
            raise PhicapError(
                f"{file.path}: its features are {file.width:,} wide, but {identity.name} makes "
                f"{identity.width:,}.\nSet encoder= to the one that made them: vgg16 for "
                "Karpathy's, or external for one that phicap does not have."
            )
        if file.is_foreign and identity.checksum != FOREIGN:
            raise PhicapError(f"{file.path} is from other weights than the run was trained on.")


def readable(
    captions: CaptionSet, splits: Sequence[str], open_photo: Callable[[Path], object]
) -> CaptionSet:
    paths = captions.require_all(splits).paths
    broken = set()
    photo_keys(paths)  # It names those that are missing.
    for batch in in_batches(paths, 100, "opening photos", "photos"):
        for path in batch:
            try:
                open_photo(path)
            except ImageError as error:
                log.error("%s It is left out.", error)
                broken.add(path)
    return captions.without(broken)


def identity_of_features(file: FeatureFile | None, encoder: Encoder) -> EncoderIdentity:
    """Returns the encoder's identity, marked as foreign if it did not make the file's features."""
    identity = encoder.identity
    if identity.checksum == FOREIGN:
        if file is None:
            raise PhicapError(
                f"encoder={identity.name} encodes no photos. It needs data.features=FILE, and a "
                "model that reads whole-image features."
            )
        return identity.model_copy(update={"width": file.width})
    if file is None or not file.is_foreign:
        return identity
    log.info("%s is not from phicap's weights: the run will not caption photos.", file.path)
    return identity.model_copy(update={"checksum": FOREIGN})
