"""phi-LSTM's settings. `configs/model/phi_lstm.yaml` explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from phicap.models.attention_model import AttentionLSTMSettings
from phicap.models.settings import SearchSettings
from phicap.utils.settings import BeamWidth, Length

MIN_PHRASE_LENGTH = 2
BanRepeated = Literal["noun", "entity", "last_word", "phrase", "nothing"]


class PhiSettings(AttentionLSTMSettings):
    max_phrase_length: Annotated[Length, Field(ge=MIN_PHRASE_LENGTH)] | None
    kappa: Literal["balanced", "one"]
    word_indicator: bool
    grounding: NonNegativeFloat
    refine: bool
    refine_epochs: PositiveInt

    @property
    def longest_phrase(self) -> int:
        return self.max_phrase_length or max(self.max_length, MIN_PHRASE_LENGTH)


class PhiSearchSettings(SearchSettings):
    bp: BeamWidth
    threshold_log2: float | None
    ban_repeated: BanRepeated
    keep_bare_words: bool
    keep_function_words: bool | Literal["unless_in_phrase"]

    @property
    def images_per_batch(self) -> int:
        return self._images_with(max(self.bp, self.bs))
