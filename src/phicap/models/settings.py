"""The keys that every model has, and what a caller may ask of its captions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveInt

from phicap.decoding.beam import PruneBy
from phicap.inputs.batch import Need
from phicap.utils.settings import BeamWidth, Probability, Settings

DETECTIONS_AS_BEAMS = 32  # The detector's map of a photo takes the memory of about so many.


class ModelSettings(Settings):
    """The config's `model` section."""

    name: str
    standardise: bool
    feature_dropout: Probability

    @property
    def needs(self) -> set[Need]:
        """Which fields of an `ImageBatch` the model reads."""
        return {"features"}

    @property
    def grid(self) -> int:
        """How many patches a side it reads at most, if it needs patches."""
        return 8

    def resolved(self) -> Self:
        """With what it takes over from another run, so that the stored config is true."""
        return self


class SearchSettings(Settings):
    """The config's `search` section."""

    bs: BeamWidth
    prune_by: PruneBy
    length_exponent: Annotated[float, Field(ge=0, le=4)]
    beams_per_batch: PositiveInt
    consensus: NonNegativeFloat
    consensus_by: Literal["neighbours", "regression"]
    consensus_word_penalty: NonNegativeFloat
    open_vocabulary: bool
    check: bool
    check_threshold: Probability
    check_weight: NonNegativeFloat

    @property
    def needs_consensus(self) -> bool:
        return bool(self.consensus) or self.open_vocabulary

    @property
    def images_per_batch(self) -> int:
        """So many that search takes about the same memory at any beam width."""
        return self._images_with(self.bs)

    def _images_with(self, beams: int) -> int:
        return max(1, self.beams_per_batch // max(beams, DETECTIONS_AS_BEAMS * self.check))


Supports = Callable[[int, Sequence[str]], list[float]]
"""Given an image's row and some texts: the support of each one's most doubtful phrase."""
Search = TypeVar("Search", bound=SearchSettings, covariant=True)


@dataclass(frozen=True)
class CaptionOptions(Generic[Search]):
    search: Search
    include: tuple[str, ...] = ()
    """Phrases that every caption must hold, for a model that has `max_included_words`."""
    words: tuple[str, ...] = ()
    """The user's additions to the noun bank."""
    supports: Supports | None = None
    """With `search.check`. A model that has candidate phrases should drop the doubtful ones."""
