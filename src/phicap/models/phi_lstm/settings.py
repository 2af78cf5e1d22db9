"""phi-LSTM's settings. `configs/model/phi_lstm.yaml` explains each."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from phicap.models.attention_model import AttentionLSTMSettings
from phicap.models.settings import SearchSettings
from phicap.utils.settings import BeamWidth, Length

MIN_PHRASE_LENGTH = 2
BanRepeated = Literal["noun", "entity", "last_word", "phrase", "nothing"]


class PhiSettings(AttentionLSTMSettings):
    max_phrase_length: Annotated[Length, Field(ge=MIN_PHRASE_LENGTH)]
    kappa: Literal["balanced", "one"]
    grounding: NonNegativeFloat
    refine: bool
    refine_epochs: PositiveInt


class PhiSearchSettings(SearchSettings):
    bp: BeamWidth
    threshold_log2: float | None
    ban_repeated: BanRepeated
    keep_bare_words: bool
    keep_function_words: bool

    @property
    def images_per_batch(self) -> int:
        return self._images_with(max(self.bp, self.bs))
