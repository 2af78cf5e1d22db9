"""Several trained models of one kind, which search as one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from phicap.decoding.ensemble import EnsembleDecoder
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam, CaptionGenerator, CaptionModel
from phicap.models.settings import CaptionOptions
from phicap.models.word_model import DecoderModel


class Ensemble(CaptionGenerator):
    def __init__(self, members: Sequence[CaptionModel[Any]]) -> None:
        super().__init__()
        self.members = [member for member in members if isinstance(member, DecoderModel)]
        if len(self.members) < len(members):
            raise PhicapError(f"model={members[0].settings.name} cannot search as an ensemble.")
        self.vocabulary, self._submodules = members[0].vocabulary, nn.ModuleList(members)

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        counterparts = zip(*(member.prime(images) for member in self.members), strict=True)
        decoders = [EnsembleDecoder(each).primed() for each in counterparts]
        return self.members[0].search(decoders, images, options)

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        found = [x for member in self.members if (x := member.heatmaps(image, phrases)) is not None]
        return torch.stack(found).mean(0) if found else None
