"""A split's chunked captions, with what a model reads of their images."""

from collections.abc import Sequence
from typing import NamedTuple

from phicap.chunking.pair import Pair
from phicap.data.table import Images
from phicap.inputs.batch import ImageTable
from phicap.utils.views import Rows


class Split(NamedTuple):
    """Holds pairs that are not yet truncated, because lengths are counted after refinement."""

    pairs: Sequence[Pair]
    owners: Rows
    """This is each pair's place in `images`."""
    images: ImageTable

    @classmethod
    def of(cls, listed: Images, pairs: Sequence[Pair], images: ImageTable) -> "Split":
        return cls(pairs, listed.owners(), images)


class Splits(NamedTuple):
    train: Split
    val: Split
