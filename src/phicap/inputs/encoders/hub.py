"""Any vision model that transformers can load, by its name on the hub.

Shapes: B images, T tokens, C channels, H × W patches, D features.
"""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from phicap.errors import PhicapError, first_line, some
from phicap.inputs.encoders.base import Encoder, EncoderSettings
from phicap.inputs.hub_files import SAFELY, fetch, folder_checksum
from phicap.inputs.identity import EncoderIdentity, Preprocessing
from phicap.inputs.weights import quietly, without_hub_code
from phicap.utils.random_state import own_random_state

MOST_SPECIAL_TOKENS = 8  # Class, distillation and register tokens, which come before the patches.


class _Tower(nn.Module):
    """Wraps a transformers model so that it returns features and a map, as an encoder does."""

    def __init__(self, model: Any, has_pooler: bool, reads_bgr: bool) -> None:
        super().__init__()
        # A model of images and text, such as CLIP or SigLIP, keeps only its half for images.
        self.vision = getattr(model, "vision_model", model)
        self.projection = getattr(model, "visual_projection", nn.Identity())
        self.has_pooler = has_pooler
        self.reads_bgr = reads_bgr

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        output = self.vision(pixel_values=pixels.flip(1) if self.reads_bgr else pixels)
        return self.features_in(output), self.map_in(output)

    def features_in(self, output: Any) -> Tensor:
        """Returns the model's pooled output, or else its class token or its patches' mean."""
        pooled = output.get("pooler_output")
        last = output["last_hidden_state"]
        if pooled is None or not self.has_pooler:
            by_place = last.flatten(2).mT if last.ndim == 4 else last
            has_class = last.ndim == 3 and 0 < _special_tokens(last) <= MOST_SPECIAL_TOKENS
            pooled = last[:, 0] if has_class else by_place.mean(dim=1)
        features_BD: Tensor = self.projection(pooled.flatten(1))
        return features_BD

    def map_in(self, output: Any) -> Tensor | None:
        """Returns the last hidden state as a map (B, C, H, W), or None if it is no square grid."""
        last: Tensor = output["last_hidden_state"]
        if last.ndim == 4:
            return last if last.shape[2] == last.shape[3] else None
        if _special_tokens(last) > MOST_SPECIAL_TOKENS or self.vision.config.is_encoder_decoder:
            return None
        side = math.isqrt(last.shape[1])
        return last[:, _special_tokens(last) :].mT.reshape(len(last), -1, side, side)


def _special_tokens(tokens_BTC: Tensor) -> int:
    """Returns how many tokens are left over beside the largest square grid of patches."""
    return tokens_BTC.shape[1] - math.isqrt(tokens_BTC.shape[1]) ** 2


class Hub(Encoder):
    """An encoder from the hub or from a local folder.

    Unlike other encoders it is loaded at once, because only the model knows its sizes.
    """

    def __init__(
        self,
        settings: EncoderSettings,
        device: torch.device,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__(settings, device)
        if not settings.name:
            raise PhicapError("encoder=hub needs a name: encoder.name=google/vit-base-patch16-224.")
        local = settings.weights
        if not local and Path(settings.name).is_dir():
            local = Path(settings.name)
        folder = local or fetch(settings.name, settings.revision)
        self._revision = None if local else folder.name
        self._checksum = folder_checksum(folder)
        try:
            with quietly(), own_random_state(), torch.no_grad():
                self._load_tower(folder)
        except PhicapError:
            raise
        except Exception as error:  # transformers raises nearly anything for a model of text.
            what = local or settings.name
            cause = first_line(error).partition(". ")[0]
            raise PhicapError(f"Cannot use {what} as a vision model: {cause}.") from error
        self.preprocessing = preprocessing or self.preprocessing

    def _load_tower(self, folder: Path) -> None:
        """Loads the model, and finds its preprocessing and, by a trial image, its sizes."""
        from transformers import AutoImageProcessor, AutoModel

        # A run folder names this model, and must not be able to run code by that.
        processor = AutoImageProcessor.from_pretrained(folder, **SAFELY)
        model, report = AutoModel.from_pretrained(folder, **SAFELY, **without_hub_code())
        # transformers fills what a file lacks with random numbers. A classifier has no pooler.
        missing = sorted(report["missing_keys"])
        needed = [key for key in missing if "pooler" not in key and "mask_token" not in key]
        if needed:
            raise PhicapError(f"{folder} lacks weights that its model needs: {some(needed)}.")
        if hasattr(model.config, "mask_ratio"):
            model.config.mask_ratio = 0  # A masked autoencoder would hide most of the image.
        has_pooler = not any("pooler" in key for key in missing)
        tower = _Tower(model, has_pooler, getattr(processor, "do_flip_channel_order", False))
        self.built.append(tower.float().requires_grad_(False).eval().to(self.device))
        self.preprocessing = _preprocessing(processor)

        size = self.preprocessing.size
        pixels = torch.randn(1, 3, size, size).expand(2, -1, -1, -1).to(self.device)
        features_BD, maps = tower(pixels)
        self.width = features_BD.shape[1]
        # A masked autoencoder shuffles its patches, so two copies of an image get different maps.
        # Such a map is of no use.
        if maps is not None and torch.allclose(maps[0], maps[1], atol=1e-2):
            self.map_channels, self._side = maps.shape[1:3]

    @cached_property
    def identity(self) -> EncoderIdentity:
        return EncoderIdentity(
            name=self.settings.name,
            checksum=self._checksum,
            width=self.width,
            preprocessing=self.preprocessing,
            revision=self._revision,
        )

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        return self.built[0]

    def map_shape(self) -> tuple[int, int, int]:
        if self.map_channels is None:
            return super().map_shape()
        return self.map_channels, self._side, self._side

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        features_BD, maps_BCHW = self.network(pixels)
        return features_BD, maps_BCHW


def _preprocessing(processor: Any) -> Preprocessing:
    """Returns the processor's size, mean and deviation.

    They are read off what it makes of a black and a white image, because each family of models
    keeps them under keys of its own.
    """
    plain = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white")]
    pixels_BCHW = processor(images=plain, return_tensors="pt")["pixel_values"].double()
    size = min(pixels_BCHW.shape[2:])
    black, white = pixels_BCHW[:, :, size // 2, size // 2]
    std = 1 / (white - black)
    mean = -black * std
    return Preprocessing.model_validate(
        {"size": size, "mean": _rounded(mean), "std": _rounded(std)}
    )


def _rounded(values: Tensor) -> tuple[float, ...]:
    return tuple(round(value, 5) + 0.0 for value in values.tolist())  # The sum turns -0.0 into 0.0.
