"""All that decides an image's features. It keys the cache, and is stored with a run."""

from pydantic import PositiveInt

from phicap.utils.settings import Settings

FOREIGN = "foreign"
"""The checksum of weights that phicap does not have, and so cannot encode a photo with."""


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

    def same_as(self, other: "EncoderIdentity") -> bool:
        """Many commits hold the same weights."""
        return self.model_dump(exclude={"revision"}) == other.model_dump(exclude={"revision"})
