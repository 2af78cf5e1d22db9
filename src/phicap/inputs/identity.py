"""An encoder's identity decides an image's features. It keys the cache, and a run stores it."""

import math
from typing import Any

from pydantic import PositiveInt

from phicap.utils.settings import Settings

FOREIGN = "foreign"
"""This stands as the checksum of weights that phicap lacks, and so cannot encode a photo with."""
ROUNDING = 1e-3


class Preprocessing(Settings):
    """The whole image is resized to a square, bicubically and with no crop, then normalised."""

    size: PositiveInt
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class EncoderIdentity(Settings):
    name: str
    checksum: str | None
    """This is the first eight digits of the weights file's SHA-256, as in torchvision's names."""
    width: PositiveInt
    preprocessing: Preprocessing
    revision: str | None = None
    """For `encoder=hub`, this is the commit that the weights came from."""
    response: tuple[float, ...] | None = None
    """For a plug-in, whose code matters too, this summarises what it makes of a fixed picture."""

    @property
    def exact_part(self) -> dict[str, Any]:
        """Returns the fields that must be equal for two encoders to be the same.

        Many commits hold the same weights, and each device rounds the response differently.
        """
        return self.model_dump(exclude={"revision", "response"})

    def same_as(self, other: "EncoderIdentity") -> bool:
        return self.exact_part == other.exact_part and self.responds_as(other)

    def responds_as(self, other: "EncoderIdentity") -> bool:
        if self.response is None or other.response is None:
            return True
        if len(self.response) != len(other.response):
            return False
        return math.dist(self.response, other.response) <= ROUNDING * math.hypot(*self.response)
