"""A split's chunked captions, with what a model reads of their images."""

from collections.abc import Sequence
from typing import NamedTuple

from phicap.chunking.pair import Pair
from phicap.data.captions import CaptionedImage
from phicap.inputs.batch import ImageTable


class Split(NamedTuple):
    """Holds pairs that are not yet truncated, because lengths are counted after refinement."""

    pairs: list[Pair]
    owners: list[int]
    """This is each pair's place in `images`."""
    images: ImageTable

    @classmethod
    def of(cls, listed: Sequence[CaptionedImage], pairs: list[Pair], images: ImageTable) -> "Split":
        owners = [row for row, image in enumerate(listed) for _ in image.captions]
        return cls(pairs, owners, images)


class Splits(NamedTuple):
    train: Split
    val: Split
