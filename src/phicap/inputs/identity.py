"""All that decides an image's features. It keys the cache, and is stored with a run."""

import math
from typing import Any

from pydantic import PositiveInt

from phicap.utils.settings import Settings

FOREIGN = "foreign"
"""The checksum of weights that phicap does not have, and so cannot encode a photo with."""
ROUNDING = 1e-3


class Preprocessing(Settings):
    """The whole image is resized to a square, bicubically and with no crop, then normalised."""

    size: PositiveInt
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class EncoderIdentity(Settings):
    name: str
    checksum: str | None
    """The first eight digits of the weights file's SHA-256, as in torchvision's file names."""
    width: PositiveInt
    preprocessing: Preprocessing
    revision: str | None = None
    """For `encoder=hub`, the commit that the weights came from."""
    response: tuple[float, ...] | None = None
    """For a plug-in, a summary of what it makes of a fixed picture. Its code decides that too."""

    @property
    def exact_part(self) -> dict[str, Any]:
        """Many commits hold the same weights, and each device rounds the response differently."""
        return self.model_dump(exclude={"revision", "response"})

    def same_as(self, other: "EncoderIdentity") -> bool:
        return self.exact_part == other.exact_part and self.responds_as(other)

    def responds_as(self, other: "EncoderIdentity") -> bool:
        if self.response is None or other.response is None:
            return True
        if len(self.response) != len(other.response):
            return False
        return math.dist(self.response, other.response) <= ROUNDING * math.hypot(*self.response)
