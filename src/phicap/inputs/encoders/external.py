"""Stands for an encoder that phicap does not have. All its features come from `data.features`."""

from torch import Tensor, nn

from phicap.errors import PhicapError
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.identity import FOREIGN


class External(Encoder):
    takes_weights = False
    width = 1  # This is a placeholder. The file of features gives the real width.

    @classmethod
    def published_checksum(cls) -> str:
        return FOREIGN

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        raise PhicapError("encoder=external encodes no photos. Give data.features=FILE.")
