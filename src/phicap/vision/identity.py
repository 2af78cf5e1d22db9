"""All that decides an image's features. It keys the cache, and is stored with a run."""

from pydantic import PositiveInt

from phicap.settings import Settings

FOREIGN = "foreign"
"""The checksum of weights that phicap does not have, and so cannot encode a photo with."""


class Preprocessing(Settings):
    """The whole image is resized to a square, bicubically and with no crop, then normalised."""

    size: PositiveInt = 224
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)  # ImageNet's
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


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
