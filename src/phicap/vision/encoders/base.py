"""The one path from an image to its features, for training and for captioning."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveInt
from torch import Tensor, nn

from phicap.data.images import ImageSource, open_reduced
from phicap.devices import memory_set_by, without_tf32
from phicap.errors import PhicapError
from phicap.products import QuickLinear
from phicap.settings import Settings, find_part
from phicap.vision.identity import EncoderIdentity, Preprocessing
from phicap.vision.weights import Download, checksum, download, read_weights

Network = TypeVar("Network", bound=nn.Module)
IMAGES_PER_BATCH = 16
# A reduced JPEG keeps this many times the encoder's side, so resizing still does the smoothing.
REDUCING_GAP = 1.5


class EncoderSettings(Settings):
    name: str
    weights: Path | None
    hub: bool = False
    revision: str | None = None
    batch_size: PositiveInt = IMAGES_PER_BATCH
    reduce_jpegs: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"

    @property
    def kind(self) -> str:
        """With `encoder=hub`, the name is the model's."""
        return "hub" if self.hub else self.name


class Encoder(ABC):
    """A frozen network. It is loaded on first use, so cached features need no weights."""

    width: int
    source: ClassVar[Download | None]
    map_channels: int | None = None
    map_stride: ClassVar[int]
    """How many pixels wide one patch of the feature map is."""
    preprocessing = Preprocessing()

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        if settings.revision and not settings.hub:
            raise PhicapError("encoder.revision goes only with encoder=hub.")
        if settings.weights and self.source is None and not settings.hub:
            raise PhicapError(f"encoder={settings.name} takes no weights. Drop encoder.weights.")
        self.settings = settings
        self.device = device

    @abstractmethod
    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        """The network with `weights` loaded. It maps pixels (B, 3, H, W) to features (B, D)."""

    def feature_map(self, pixels: Tensor) -> Tensor:
        """The last layer that keeps places (B, C, H, W), for regions and for attention."""
        raise NotImplementedError

    def features_and_map(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """An encoder whose network is slow makes both in one pass."""
        return self.network(pixels), self.feature_map(pixels)

    def map_shape(self) -> tuple[int, int, int]:
        if self.map_channels is None:
            raise PhicapError(f"encoder={self.settings.name} offers no feature map.")
        side = self.preprocessing.size // self.map_stride
        return self.map_channels, side, side

    @classmethod
    def published_checksum(cls) -> str | None:
        return cls.source.checksum if cls.source else None

    @cached_property
    def identity(self) -> EncoderIdentity:
        found = checksum(self.settings.weights) if self.settings.weights else None
        is_published = found is None or (self.source and found == self.source.checksum)
        return EncoderIdentity(
            name=self.settings.name,
            checksum=self.published_checksum() if is_published else found,
            width=self.width,
            preprocessing=self.preprocessing,
        )

    def published_file(self) -> Path | None:
        return download(self.source, self.settings.name) if self.source else None

    @cached_property
    def network(self) -> nn.Module:
        name, path = self.settings.name, self.settings.weights or self.published_file()
        try:
            network = self.build(read_weights(path) if path else {})
        except RuntimeError as error:
            raise PhicapError(
                f"{path} does not hold the weights of {name}: its tensors' names or shapes differ."
            ) from error
        return self.frozen(network)

    def frozen(self, network: Network) -> Network:
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = QuickLinear
        return network.float().requires_grad_(False).eval().to(self.device)

    @property
    def least_side(self) -> int | None:
        """How small a JPEG may be decoded."""
        return round(REDUCING_GAP * self.preprocessing.size) if self.settings.reduce_jpegs else None

    def preprocess(self, source: ImageSource) -> Tensor:
        return self.pixels(open_reduced(source, self.least_side)[0])

    def pixels(self, image: Image.Image) -> Tensor:
        steps = self.preprocessing
        image = image.resize((steps.size, steps.size), Image.Resampling.BICUBIC)
        pixels_HWC = torch.from_numpy(np.array(image)) / 255
        return ((pixels_HWC - torch.tensor(steps.mean)) / torch.tensor(steps.std)).permute(2, 0, 1)

    def encode(self, pixels: Sequence[Tensor]) -> Tensor:
        """Features (B, D), on the CPU, of preprocessed images."""
        return self._through(lambda batch: [self.network(batch)], pixels)[0]

    def encode_maps(self, pixels: Sequence[Tensor]) -> Tensor:
        return self._through(lambda batch: [self.feature_map(batch)], pixels)[0]

    def encode_both(self, pixels: Sequence[Tensor]) -> list[Tensor]:
        return self._through(self.features_and_map, pixels)

    @torch.no_grad()
    def _through(
        self, layers: Callable[[Tensor], Sequence[Tensor]], pixels: Sequence[Tensor]
    ) -> list[Tensor]:
        exact = self.settings.precision == "float32"
        products = without_tf32() if exact else torch.autocast(self.device.type, torch.bfloat16)
        with memory_set_by("encoder.batch_size", self.settings.batch_size), products:
            found = [x.float().cpu() for x in layers(torch.stack(list(pixels)).to(self.device))]
        if not all(each.isfinite().all() for each in found):
            raise PhicapError(f"{self.settings.name} made NaN features. Check encoder.weights.")
        return found


def find_encoder(name: str) -> type[Encoder]:
    kind: type[Encoder] = find_part(__package__, "encoder", name).ENCODER
    return kind


def load_encoder(
    settings: EncoderSettings, device: torch.device, trained_with: EncoderIdentity | None = None
) -> Encoder:
    """Given a run's `trained_with`, takes its preprocessing and accepts only its weights."""
    if trained_with is not None:
        settings = settings.model_copy(update={"revision": trained_with.revision})
    encoder = find_encoder(settings.kind)(settings, device)
    if trained_with is not None:
        encoder.preprocessing = trained_with.preprocessing
        if not (found := encoder.identity).same_as(trained_with):
            raise PhicapError(
                f"The run was trained on {trained_with.name} with weights whose SHA-256 starts "
                f"with {trained_with.checksum}, but that of "
                f"{settings.weights or 'the published ones'} starts with {found.checksum}.\n"
                "Pass the weights that it was trained with as encoder.weights=FILE."
            )
    return encoder
