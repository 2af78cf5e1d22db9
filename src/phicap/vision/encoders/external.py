"""Stands for an encoder that phicap does not have. All its features come from `data.features`."""

import torch
from torch import Tensor, nn

from phicap.errors import PhicapError
from phicap.vision.encoders.base import Encoder, EncoderSettings
from phicap.vision.identity import FOREIGN


class External(Encoder):
    source = None

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        self.width = 1  # Until the features say theirs.

    @classmethod
    def published_checksum(cls) -> str:
        return FOREIGN

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        raise PhicapError("encoder=external encodes no photos. Give data.features=FILE.")


ENCODER = External
