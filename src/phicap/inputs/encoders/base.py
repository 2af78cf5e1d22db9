"""The one path from an image to its features, for training and for captioning.

Shapes: B images, D features, C channels, H × W patches.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveFloat, PositiveInt, field_validator
from torch import Tensor, nn

from phicap.data.images import ImageSource, open_reduced
from phicap.errors import PhicapError
from phicap.inputs.identity import EncoderIdentity, Preprocessing
from phicap.inputs.weights import HubFile, beside_weights, checksum, download, read_weights
from phicap.utils.devices import memory_set_by, without_tf32
from phicap.utils.random_state import own_random_state
from phicap.utils.registry import Registry, is_plugin
from phicap.utils.settings import Settings, parse_settings, read_config
from phicap.utils.tensors import tensors_checksum

# A reduced JPEG keeps this many times the encoder's side, so resizing still does the smoothing.
REDUCING_GAP = 1.5
PROJECTIONS = 8


class EncoderSettings(Settings):
    name: str
    weights: Path | None
    hub: bool = False  # Only `configs/encoder/hub.yaml` has these two.
    revision: str | None = None
    batch_size: PositiveInt
    reduce_jpegs: bool
    precision: Literal["float32", "bfloat16"]
    train: str | None
    learning_rate: PositiveFloat
    augment: list[Literal["crop", "flip", "color"]]

    @field_validator("train")
    @classmethod
    def _some_blocks(cls, train: str | None) -> str | None:
        if train and not re.fullmatch(r"all|last_[1-9]\d{0,3}", train):
            raise ValueError("it must be null, all, or last_N, as in last_2")
        return train

    @property
    def kind(self) -> str:
        """The encoder's name in the registry. With `encoder=hub`, `name` is the model's instead."""
        return "hub" if self.hub else self.name


class Encoder(nn.Module, ABC):
    """A pretrained network. It is built on first use, so cached features need no weights."""

    Settings: ClassVar[type[EncoderSettings]] = EncoderSettings
    source: ClassVar[HubFile | None] = None
    tokenizer_files: ClassVar[tuple[HubFile, ...]] = ()
    takes_weights: ClassVar[bool] = True
    width: int
    """D, the number of features of an image."""
    size: ClassVar[int] = 224
    mean: ClassVar[tuple[float, float, float]] = (0.485, 0.456, 0.406)  # ImageNet's
    std: ClassVar[tuple[float, float, float]] = (0.229, 0.224, 0.225)
    map_channels: int | None = None
    map_stride: ClassVar[int]
    """How many pixels wide one patch of the feature map is."""

    def __init__(
        self, settings: Any, device: torch.device, preprocessing: Preprocessing | None = None
    ) -> None:
        super().__init__()
        if settings.revision and not settings.hub:
            raise PhicapError("encoder.revision goes only with encoder=hub.")
        if settings.weights and not self.takes_weights:
            raise PhicapError(f"encoder={settings.name} takes no weights. Drop encoder.weights.")
        self.settings = settings
        self.device = device
        default = Preprocessing(size=self.size, mean=self.mean, std=self.std)
        self.preprocessing = preprocessing or default
        self.built = nn.ModuleList()
        self.trained: dict[str, Tensor] = {}

    @abstractmethod
    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        """Returns the network with `weights` loaded.

        They come from `encoder.weights`, or else from the download. With neither, they are empty.
        """

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns the features (B, D), and the last feature map (B, C, H, W) if there is one.

        Attention and regions need the map.
        """
        return self.network(pixels), None

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Returns a unit vector in the features' space for each text, given a text tower."""
        raise PhicapError(f"encoder={self.settings.name} knows no words. siglip_base does.")

    @property
    def network(self) -> nn.Module:
        """The frozen network, which is built on first use."""
        if not self.built:
            with own_random_state():
                torch.default_generator.manual_seed(0)  # Any random weights are always the same.
                self.built.append(self._load().float().requires_grad_(False).eval().to(self.device))
            self.take_trained(self.trained)
        return self.built[0]

    def take_trained(self, weights: dict[str, Tensor]) -> None:
        """Takes a run's own weights for some layers. They become part of the caches' keys."""
        if not weights:
            return
        # The identity must describe the network as it was published, so it is cached first.
        _ = self.identity
        self.trained = weights
        try:
            if self.built and self.built[0].load_state_dict(weights, strict=False).unexpected_keys:
                raise RuntimeError("They have other names.")
        except RuntimeError as error:
            raise PhicapError(
                f"The run's trained layers do not fit {self.identity.name}."
            ) from error

    def _load(self) -> nn.Module:
        """Builds the network from the user's weights, or else from the published ones."""
        path = self.settings.weights or self.published_file()
        try:
            return self.build(read_weights(path) if path else {})
        except RuntimeError as error:
            if not path:
                raise
            raise PhicapError(
                f"{path} does not hold the weights of {self.settings.name}: its tensors' names or "
                "shapes differ."
            ) from error

    def map_shape(self) -> tuple[int, int, int]:
        """Returns the feature map's (C, H, W), or raises if the encoder has no map."""
        if self.map_channels is None:
            raise PhicapError(f"encoder={self.settings.name} offers no feature map.")
        side = self.preprocessing.size // self.map_stride
        return self.map_channels, side, side

    @classmethod
    def published_checksum(cls) -> str | None:
        """Returns the checksum by which runs and caches know the published weights, if any."""
        return cls.source.checksum if cls.source else None

    def published_file(self) -> Path | None:
        """Returns the file of the published weights, if any, and downloads it if need be."""
        return download(self.source, self.settings.name) if self.source else None

    def fetch(self) -> None:
        """Downloads all that it could need later, so that a job without a network can use it."""
        if not self.settings.weights:
            self.published_file()
            for file in self.tokenizer_files:
                beside_weights(file, None, self.settings.name)

    @cached_property
    def identity(self) -> EncoderIdentity:
        """All that decides the features, so that a run or a cache can tell its own encoder."""
        return EncoderIdentity(
            name=self.settings.name,
            checksum=self._weights_checksum(),
            width=self.width,
            preprocessing=self.preprocessing,
            response=self._response() if is_plugin(type(self)) else None,
        )

    def _weights_checksum(self) -> str | None:
        """Returns the checksum of the weights in use, or None if the encoder has none."""
        if self.settings.weights:
            in_use = checksum(self.settings.weights)
        elif self.takes_weights and not self.source:  # Its `build` finds weights by itself.
            in_use = tensors_checksum(self.network.state_dict())
        else:
            return self.published_checksum()
        is_published = self.source and in_use == self.source.checksum
        return self.published_checksum() if is_published else in_use

    @torch.no_grad()
    def _response(self) -> tuple[float, ...]:
        """Returns random projections of the features and the map of one seeded picture."""
        seeded = np.random.RandomState(0)  # Its stream is the same in every NumPy release.
        blocks = Image.fromarray(seeded.randint(0, 256, (7, 9, 3), np.uint8))
        pixels = self.pixels(blocks.resize((288, 224), Image.Resampling.BILINEAR))
        with without_tf32():
            outputs = self(pixels.expand(2, -1, -1, -1).contiguous().to(self.device))
        response: list[float] = []
        for output in outputs:
            if output is None:
                continue
            values = output[0].cpu().double().flatten().nan_to_num().numpy()
            response += [float(values @ seeded.randn(len(values))) for _ in range(PROJECTIONS)]
        return tuple(response)

    @property
    def least_side(self) -> int | None:
        """The least side at which a JPEG may be decoded, or None to decode it at full size."""
        return round(REDUCING_GAP * self.preprocessing.size) if self.settings.reduce_jpegs else None

    def preprocess(self, source: ImageSource) -> Tensor:
        """Opens an image, and returns it as the network's input."""
        return self.pixels(open_reduced(source, self.least_side)[0])

    def pixels(self, image: Image.Image) -> Tensor:
        """Returns an open image resized and normalized for the network, with channels first."""
        steps = self.preprocessing
        image = image.resize((steps.size, steps.size), Image.Resampling.BICUBIC)
        pixels_HWC = torch.from_numpy(np.array(image)) / 255
        return ((pixels_HWC - torch.tensor(steps.mean)) / torch.tensor(steps.std)).permute(2, 0, 1)

    def in_precision(self) -> AbstractContextManager[Any]:
        """Returns the context in which the network computes in `encoder.precision`."""
        if self.settings.precision == "float32":
            return without_tf32()
        return torch.autocast(self.device.type, torch.bfloat16)

    @torch.no_grad()
    def encode(self, pixels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the features and maps of preprocessed images, in float32 on the CPU.

        The maps are an empty tensor if the encoder has none.
        """
        name = self.settings.name
        with memory_set_by("encoder.batch_size", self.settings.batch_size), self.in_precision():
            outputs = self(torch.stack(list(pixels)).to(self.device))
        features_BD, maps_BCHW = (
            torch.empty(0) if output is None else output.float().cpu() for output in outputs
        )
        if features_BD.shape != (len(pixels), self.width):
            shape = tuple(features_BD.shape)
            raise PhicapError(f"{name} made features of shape {shape}, not {self.width} wide.")
        if not (features_BD.isfinite().all() and maps_BCHW.isfinite().all()):
            raise PhicapError(f"{name} made NaN features. Check encoder.weights.")
        return features_BD, maps_BCHW


ENCODERS: Registry[Encoder] = Registry(
    "encoder",
    Encoder,
    {
        "dinov2_small": f"{__package__}.dinov2_small:DINOv2Small",
        "external": f"{__package__}.external:External",
        "hub": f"{__package__}.hub:Hub",
        "owlvit_base": f"{__package__}.owlvit_base:OwlViTBase",
        "pixels": f"{__package__}.pixels:Pixels",
        "resnet50": f"{__package__}.resnet50:ResNet50",
        "siglip_base": f"{__package__}.siglip_base:SigLIPBase",
        "vgg16": f"{__package__}.vgg16:VGG16",
    },
)


def parse_encoder(values: Mapping[str, Any]) -> EncoderSettings:
    """Returns the config's `encoder` section as the settings of the encoder that it names."""
    kind = ENCODERS.find("hub" if values.get("hub") else values.get("name"))
    return parse_settings(kind.Settings, values, "encoder")


def default_encoder(name: str, device: torch.device, **keys: Any) -> Encoder:
    """Returns the encoder that `encoder=NAME` would make. `keys` override its settings."""
    values = read_config("config")["encoder"] | read_config(f"encoder/{name}") | keys
    return load_encoder(parse_encoder(values), device)


def load_encoder(
    settings: EncoderSettings, device: torch.device, trained_with: EncoderIdentity | None = None
) -> Encoder:
    """Returns the encoder that `settings` describe.

    Given a run's `trained_with`, it takes that run's preprocessing and accepts only its weights.
    """
    kind = ENCODERS.find(settings.kind)
    if trained_with is None:
        return kind(settings, device)
    settings = settings.model_copy(update={"revision": trained_with.revision})
    encoder = kind(settings, device, trained_with.preprocessing)
    identity = encoder.identity
    if identity.checksum == trained_with.checksum and not identity.responds_as(trained_with):
        raise PhicapError(
            f"The code of encoder={settings.kind} has changed since the run was trained, and it "
            "now makes other features. Go back to that version of it, or train again."
        )
    if not identity.same_as(trained_with):
        raise PhicapError(
            f"The run was trained on {trained_with.name} with weights whose SHA-256 starts "
            f"with {trained_with.checksum}, but that of "
            f"{settings.weights or 'the published ones'} starts with {identity.checksum}.\n"
            "Pass the weights that it was trained with as encoder.weights=FILE."
        )
    return encoder
