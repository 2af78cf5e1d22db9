"""Writes a fine-tuned model's captions in the house style of its training captions.

A slot with several texts, such as "People: yes" and "People: no", is filled from the photo's
features by ridge regression.
Shapes: M training captions, D features, C texts of all slots.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from phicap.errors import first_line
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.runs.folder import STYLE, RunFolder
from phicap.text.house_style import HouseStyle
from phicap.utils.tensors import DAMAGE, as_tensor, from_tensor, read_tensors, write_tensors

RIDGE = 0.5
"""The penalty is this share of a centred feature vector's mean squared length."""


class Styled(Reranker):
    def __init__(self, run: RunFolder) -> None:
        try:
            self.stored, _ = read_tensors(run.path / STYLE)
            self.style = HouseStyle.model_validate(from_tensor(self.stored["style"]))
        except (*DAMAGE, KeyError) as error:
            raise run.damaged(STYLE, first_line(error)) from error

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        styled = []
        for image, beam in enumerate(beams):
            chosen = self._chosen(images, image)
            styled.append([replace(x, text=self.style.written(x.text, chosen)) for x in beam])
        return styled

    def _chosen(self, images: ImageBatch, image: int) -> list[str]:
        """Returns the likeliest text of each slot for one image."""
        slots = self.style.slots
        if "weights" not in self.stored:
            return [slot[0] for slot in slots]
        centred_D = images.features[image].float().cpu() - self.stored["mean"]
        shares_C = centred_D @ self.stored["weights"] + self.stored["bias"]
        by_slot = shares_C.split_with_sizes([len(slot) for slot in slots])
        return [slot[int(shares.argmax())] for slot, shares in zip(slots, by_slot, strict=True)]


def write_style(
    path: Path, style: HouseStyle, captions: Sequence[str], features_MD: Tensor
) -> None:
    """Stores the style. The features, one row for each caption, serve only slots that vary."""
    tensors = {"style": as_tensor(style.model_dump())}
    if any(len(slot) > 1 for slot in style.slots):
        targets_MC = torch.tensor([_one_hot(style, caption) for caption in captions])
        tensors |= _ridge(features_MD.float(), targets_MC)
    write_tensors(path, tensors)


def _one_hot(style: HouseStyle, caption: str) -> list[float]:
    _, found = style.split(caption)
    pairs = zip(style.slots, found, strict=True)
    return [float(text == own) for slot, own in pairs for text in slot]


def _ridge(features_MD: Tensor, targets_MC: Tensor) -> dict[str, Tensor]:
    mean_D = features_MD.mean(0)
    bias_C = targets_MC.mean(0)
    centred_MD = (features_MD - mean_D).double()
    gram_MM = centred_MD @ centred_MD.T
    penalty = (RIDGE * gram_MM.diagonal().mean()).clamp(min=1e-9)
    shares_MC = torch.linalg.solve(
        gram_MM + penalty * torch.eye(len(gram_MM)), (targets_MC - bias_C).double()
    )
    return {"mean": mean_D, "weights": (centred_MD.T @ shares_MC).float(), "bias": bias_C}
