"""The keys that every model has, and what a caller may ask of its captions."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from phicap.decoding.beam import Hypothesis, PruneBy, State, Steps, beam_search, best_first
from phicap.decoding.sampling import Sampling, sample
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
        """Returns the fields of an `ImageBatch` that the model reads."""
        return {"features"}

    @property
    def takes_feature_file(self) -> bool:
        """Says whether `data.features` goes into the model's inputs."""
        return "features" in self.needs

    @property
    def grid(self) -> int:
        """Returns the most patches a side that the model reads, if it needs patches."""
        return 8

    def resolved(self) -> Self:
        """Returns these settings with what they leave open pinned down, for the stored config."""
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
    rerankers: list[str]
    temperature: NonNegativeFloat | None
    top_k: PositiveInt | None
    top_p: Annotated[float, Field(gt=0, le=1)] | None
    seed: Annotated[int, Field(ge=0, lt=2**63)]

    @property
    def sampling(self) -> Sampling | None:
        """Returns how to sample, or None for beam search, which a temperature of 0 means too."""
        if self.temperature == 0 or not (self.temperature or self.top_k or self.top_p):
            return None
        return Sampling(self.temperature or 1, self.top_k, self.top_p or 1, self.seed)

    @property
    def words_to_choose_from(self) -> int:
        return (self.top_k or sys.maxsize) if self.sampling else self.bs

    def run(self, steps: Steps[State], state: State, hidden_BK: Tensor) -> list[list[Hypothesis]]:
        """Returns each image's beam, or as many samples. `hidden_BK` is the first state."""
        if self.sampling:
            return sample(steps, state, hidden_BK, self.bs, self.sampling)
        return beam_search(steps, state, len(hidden_BK), self.bs, self.prune_by)

    def ranked(self, beam: list[Hypothesis]) -> list[Hypothesis]:
        """Sorts a beam. Samples keep their order, since the best of several is no sample."""
        return beam if self.sampling else best_first(beam, self.length_exponent)

    @property
    def needs_consensus(self) -> bool:
        return bool(self.consensus) or self.open_vocabulary

    @property
    def images_per_batch(self) -> int:
        """Returns a number with which search takes about the same memory at any beam width."""
        return self._images_with(self.bs)

    def _images_with(self, beams: int) -> int:
        return max(1, self.beams_per_batch // max(beams, DETECTIONS_AS_BEAMS * self.check))


Supports = Callable[[int, Sequence[str]], list[float]]
"""This takes an image's row and texts, and gives the support of each one's weakest phrase."""
Search = TypeVar("Search", bound=SearchSettings, covariant=True)


@dataclass(frozen=True)
class CaptionOptions(Generic[Search]):
    search: Search
    include: tuple[str, ...] = ()
    """Every caption must hold these phrases. Only a model with `max_included_words` gets any."""
    words: tuple[str, ...] = ()
    """The user adds these to the noun bank."""
    supports: Supports | None = None
    """`search.check` sets this, so that a model can drop its doubtful candidate phrases."""
