"""A model and the end of its encoder, trained together on photos: `encoder.train`."""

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
        self.model, self.vocabulary, self.encoder = model, model.vocabulary, encoder
        for weights in weights_to_train(encoder):
            weights.requires_grad_(True)
        store_only_trained(encoder)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its statistics, so a gradient does not depend on how a batch is cut."""
        super().train(mode)
        self.encoder.eval()
        return self

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        own = {"params": list(trained_weights(self.encoder).values())}
        own_rate = {"lr": self.encoder.settings.learning_rate}
        return [*self.model.parameter_groups(learning_rate), own | own_rate]

    def forward(self, images: ImageBatch, examples: Sequence[Any]) -> Loss:
        loss: Loss = self.model(self._encoded(images), examples)
        return loss

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        return self.model.generate(self._encoded(images), options)

    def _encoded(self, images: ImageBatch) -> ImageBatch:
        pixels_UCHW, settings = torch.stack(list(images.photos)), self.model.settings
        size = len(pixels_UCHW) if torch.is_grad_enabled() else self.encoder.settings.batch_size
        features, maps = zip(*map(self.encoder, pixels_UCHW.split(size)), strict=True)
        images = replace(images, features=torch.cat(features).float().index_select(0, images.index))
        if "patches" not in settings.needs:
            return images
        maps_UCHW = torch.cat(maps).float()
        pooling = on_device(pooling_matrix(maps_UCHW.shape[-1], settings.grid), maps_UCHW.device)
        return replace(images, patches=(maps_UCHW.flatten(2) @ pooling).mT)


def weights_to_train(encoder: Encoder) -> list[nn.Parameter]:
    """`last_N` is the network's last N blocks, and all that follows them."""
    weights, asked = list(encoder.network.parameters()), encoder.settings.train
    if asked == "all":
        return weights
    blocks, count = _blocks(encoder.network), int(asked.removeprefix("last_"))
    if count > len(blocks):
        raise PhicapError(
            f"encoder.train={asked}, but {encoder.settings.name} has {len(blocks)} blocks. "
            "encoder.train=all trains all of it."
        )
    first = next(blocks[-count].parameters())
    return weights[next(at for at, each in enumerate(weights) if each is first) :]


def _blocks(network: nn.Module) -> list[nn.Module]:
    """The kind of listed module that holds the most weights, and of equals the outermost."""
    kinds: dict[type, list[nn.Module]] = {}
    for parent in network.modules():
        for child in parent.children() if isinstance(parent, nn.ModuleList | nn.Sequential) else ():
            if not isinstance(child, nn.Sequential) and any(True for _ in child.parameters()):
                kinds.setdefault(type(child), []).append(child)
    return max(kinds.values(), key=_size, default=[])


def _size(blocks: list[nn.Module]) -> int:
    return sum(x.numel() for x in nn.ModuleList(blocks).parameters())


def photo_table(encoder: Encoder, paths: Sequence[Path], augmented: bool) -> ImageTable:
    from torchvision.transforms import v2

    # A caption may name anything in its photo, so a crop keeps most of it, and no hue changes.
    known = {
        "crop": v2.RandomResizedCrop(
            encoder.preprocessing.size, (0.7, 1), (0.5, 2), v2.InterpolationMode.BICUBIC
        ),
        "flip": v2.RandomHorizontalFlip(),
        "color": v2.ColorJitter(0.2, 0.2, 0.2),
    }
    steps = [known[name] for name in encoder.settings.augment] if augmented else []

    def pixels(path: Path) -> Tensor:
        image, _ = open_reduced(path, encoder.least_side)
        return encoder.pixels(v2.Compose(steps)(image) if steps else image)

    return ImageTable(photos=Column.of_objects(paths, lambda chosen: list(map(pixels, chosen))))
