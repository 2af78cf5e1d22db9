"""Swell-shrink's settings. `configs/model/swell_shrink.yaml` explains each."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from phicap.errors import PhicapError
from phicap.inputs.batch import Need
from phicap.models.lm.settings import PretrainedSettings, TuningSettings
from phicap.models.swell_shrink.order import Order
from phicap.models.word_model import WordSearchSettings
from phicap.nn.lstm_decoder import LSTMSettings
from phicap.utils.settings import Length, Probability, Settings

Count = Annotated[int, Field(ge=1, le=1000)]
# Each of these keys chooses among the LSTM shrink's parts, and a pretrained shrink takes one value.
FIXED_WITH_LM = {
    "arrangement": "transformation_first",
    "region_encoder": "mean",
    "summarizer": "mean",
    "attention": True,
}


class AlignmentSettings(Settings):
    epochs: PositiveInt
    verbs: bool
    resemblance: Annotated[float, Field(ge=-1, le=1)]


class RegressionSettings(Settings):
    phrases: Annotated[int, Field(ge=1, le=100_000)]
    landmarks: Annotated[int, Field(ge=1, le=16_384)]
    ridge: PositiveFloat
    box_photos: NonNegativeInt


class SwellSettings(LSTMSettings):
    name: str
    reuse: Path | None
    labels: Literal["auto", "captions"]
    max_length: Length
    feature_dropout: Probability
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    proposals: Count
    max_overlap: Annotated[float, Field(gt=0, le=1)]
    min_confidence: Probability
    max_regions: Count
    beam: Annotated[int, Field(ge=1, le=20)]
    distinct: bool
    queries: Annotated[int, Field(ge=1, le=100_000)]
    folds: Annotated[int, Field(ge=1, le=10)]
    align: AlignmentSettings
    regression: RegressionSettings


class ShrinkSettings(TuningSettings, LSTMSettings):
    k: Count
    swell: SwellSettings
    max_length: Length
    order: Order
    summarizer: Literal["bilstm", "lstm", "mean", "conv"]
    region_encoder: Literal["bilstm", "mean"]
    shortcut: bool
    attention: bool
    tie_embeddings: bool
    label_smoothing: Probability
    arrangement: Literal["transformation_first", "summary_first"]
    unseen_regions: bool
    region_dropout: Probability
    region_swap: Probability
    short_lists: Probability
    noun_swap: Probability

    @model_validator(mode="after")
    def _tuning_needs_a_language_model(self) -> Self:
        if self.lm is None and self.tuning != "lora":
            raise PhicapError(f"model.tuning={self.tuning} needs a language model as model.lm.")
        if self.lm is None and self.noun_swap:
            raise PhicapError("model.noun_swap needs a language model as model.lm.")
        return self

    @property
    def region_width(self) -> int:
        return self.swell.width

    @property
    def takes_feature_file(self) -> bool:
        return self.swell.name == "regression"

    @property
    def needs(self) -> set[Need]:
        needs: set[Need] = {"regions"}
        if self.arrangement == "summary_first":
            needs.add("region_vectors")
        if self.summarizer == "conv" or self.order.endswith("adjacent_first"):
            needs.add("boxes")
        return needs


class ShrinkSearchSettings(WordSearchSettings):
    prior_weight: Annotated[float, Field(ge=-1, le=1)]
    support_weight: NonNegativeFloat


class PretrainedShrinkSettings(PretrainedSettings, ShrinkSettings):
    lm: str

    @model_validator(mode="after")
    def _keys_suit_a_language_model(self) -> Self:
        for key, fixed in FIXED_WITH_LM.items():
            if (value := getattr(self, key)) != fixed:
                raise PhicapError(
                    f"model.{key}={str(value).lower()} is for the LSTM shrink, and does not go "
                    "with model.lm, which reads the phrases as text."
                )
        if self.tuning == "frozen":
            raise PhicapError(
                "model.tuning=frozen would leave the shrink untrained. Choose lora, which freezes "
                "the language model and trains adapters in it, or whole."
            )
        return self


class PretrainedShrinkSearchSettings(ShrinkSearchSettings):
    @model_validator(mode="after")
    def _has_no_prior(self) -> Self:
        if self.prior_weight:
            raise PhicapError(
                "search.prior_weight must be 0 with model.lm, whose output layer holds no prior."
            )
        return self
