"""With `encoder.train`, a model and the end of its encoder are trained together on photos."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from phicap.data.images import open_reduced
from phicap.errors import PhicapError
from phicap.inputs.batch import Column, ImageBatch, ImageTable
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.maps import pooling_matrix
from phicap.models.base import Beam, CaptionGenerator, CaptionModel
from phicap.models.settings import CaptionOptions
from phicap.nn.frozen import store_only_trained, trained_weights
from phicap.nn.trainable import Loss, Trainable
from phicap.utils.devices import on_device


class EndToEnd(Trainable[Any], CaptionGenerator):
    def __init__(self, model: CaptionModel[Any], encoder: Encoder) -> None:
        super().__init__()
        self.model = model
        self.vocabulary = model.vocabulary
        self.encoder = encoder
        for weights in weights_to_train(encoder):
            weights.requires_grad_(True)
        store_only_trained(encoder)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its statistics, so a gradient does not depend on how a batch is cut."""
        super().train(mode)
        self.encoder.eval()
        return self

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        encoder_group = {
            "params": list(trained_weights(self.encoder).values()),
            "lr": self.encoder.settings.learning_rate,
        }
        return [*self.model.parameter_groups(learning_rate), encoder_group]

    def forward(self, images: ImageBatch, examples: Sequence[Any]) -> Loss:
        loss: Loss = self.model(self._encoded(images), examples)
        return loss

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        return self.model.generate(self._encoded(images), options)

    def _encoded(self, images: ImageBatch) -> ImageBatch:
        pixels_UCHW = torch.stack(list(images.photos))
        settings = self.model.settings
        size = len(pixels_UCHW) if torch.is_grad_enabled() else self.encoder.settings.batch_size
        features, maps = zip(*map(self.encoder, pixels_UCHW.split(size)), strict=True)
        images = replace(images, features=torch.cat(features).float().index_select(0, images.index))
        if "patches" not in settings.needs:
            return images
        maps_UCHW = torch.cat(maps).float()
        pooling = on_device(pooling_matrix(maps_UCHW.shape[-1], settings.grid), maps_UCHW.device)
        return replace(images, patches=(maps_UCHW.flatten(2) @ pooling).mT)


def weights_to_train(encoder: Encoder) -> list[nn.Parameter]:
    """Returns the weights that `encoder.train` names. `last_N` starts at the Nth last block."""
    weights = list(encoder.network.parameters())
    asked = encoder.settings.train
    if asked == "all":
        return weights
    blocks = _blocks(encoder.network)
    count = int(asked.removeprefix("last_"))
    if count > len(blocks):
        raise PhicapError(
            f"encoder.train={asked}, but {encoder.settings.name} has {len(blocks)} blocks. "
            "encoder.train=all trains all of it."
        )
    first = next(blocks[-count].parameters())
    start = next(place for place, weight in enumerate(weights) if weight is first)
    return weights[start:]


def _blocks(network: nn.Module) -> list[nn.Module]:
    """Returns the network's blocks: the listed modules of the type that holds the most weights.

    Of types that hold equally many, the outermost is taken.
    """
    kinds: dict[type, list[nn.Module]] = {}
    for parent in network.modules():
        if not isinstance(parent, nn.ModuleList | nn.Sequential):
            continue
        for child in parent.children():
            has_weights = next(child.parameters(), None) is not None
            if has_weights and not isinstance(child, nn.Sequential):
                kinds.setdefault(type(child), []).append(child)
    return max(kinds.values(), key=_size, default=[])


def _size(blocks: list[nn.Module]) -> int:
    return sum(weight.numel() for weight in nn.ModuleList(blocks).parameters())


def photo_table(encoder: Encoder, paths: Sequence[Path], augmented: bool) -> ImageTable:
    from torchvision.transforms import v2

    # A caption may name anything in its photo, so a crop keeps most of it, and no hue changes.
    augmentations = {
        "crop": v2.RandomResizedCrop(
            encoder.preprocessing.size, (0.7, 1), (0.5, 2), v2.InterpolationMode.BICUBIC
        ),
        "flip": v2.RandomHorizontalFlip(),
        "color": v2.ColorJitter(0.2, 0.2, 0.2),
    }
    steps = [augmentations[name] for name in encoder.settings.augment] if augmented else []

    def pixels(path: Path) -> Tensor:
        image, _ = open_reduced(path, encoder.least_side)
        return encoder.pixels(v2.Compose(steps)(image) if steps else image)

    return ImageTable(photos=Column.of_objects(paths, lambda chosen: list(map(pixels, chosen))))
