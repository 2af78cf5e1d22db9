"""phi-LSTM's settings. `configs/model/phi_lstm.yaml` explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from phicap.layers.decoder import Length
from phicap.models.base import AttentionSettings, BeamWidth, SearchSettings

MIN_PHRASE_LENGTH = 2
BanRepeated = Literal["entity", "last_word", "phrase", "nothing"]


class PhiSettings(AttentionSettings):
    max_length: Length
    max_phrase_length: Annotated[Length, Field(ge=MIN_PHRASE_LENGTH)]
    kappa: Literal["balanced", "one"] = "balanced"
    grounding: NonNegativeFloat = 0.5
    refine: bool = False
    refine_epochs: PositiveInt = 3


class PhiSearchSettings(SearchSettings):
    bp: BeamWidth
    threshold_log2: float | None
    ban_repeated: BanRepeated
    keep_bare_words: bool = False
    keep_function_words: bool = False

    @property
    def widest_beam(self) -> int:
        return max(self.bp, self.bs)
