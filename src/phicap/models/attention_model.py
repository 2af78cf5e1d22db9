"""The models that can attend to an image's patches share these settings and this base class."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, ImageTable, Need
from phicap.inputs.statistics import channel_statistics
from phicap.models.base import InputShape
from phicap.models.settings import ModelSettings
from phicap.models.word_model import DecoderModel
from phicap.nn.attention import PatchInput
from phicap.nn.lstm_decoder import LSTMSettings
from phicap.nn.step_decoder import EncodedImages
from phicap.nn.trainable import Example
from phicap.utils.settings import Length, Probability, Width


class PatchSettings(ModelSettings):
    width: Width
    max_length: Length
    attention_grid: Annotated[int, Field(ge=2, le=64)]
    attention_heads: PositiveInt

    @property
    def needs(self) -> set[Need]:
        return {"features", "patches"}

    @property
    def grid(self) -> int:
        return self.attention_grid

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if "patches" in self.needs and self.width % self.attention_heads:
            raise PhicapError(
                f"model.attention_heads={self.attention_heads} must divide "
                f"model.width={self.width}."
            )
        return self


class AttentionSettings(PatchSettings):
    label_smoothing: Probability
    tie_embeddings: bool

    def patch_input(self, shape: InputShape) -> PatchInput | None:
        if "patches" not in self.needs:
            return None
        return PatchInput(shape.channels, self.width, self.attention_heads, self.feature_dropout)


class AttentionLSTMSettings(AttentionSettings, LSTMSettings):
    """These settings are for LSTM decoders, in which attention is an option."""

    attention: bool

    @property
    def needs(self) -> set[Need]:
        return {"features", "patches"} if self.attention else {"features"}


class AttentionModel(DecoderModel[Example]):
    patch_input: PatchInput | None
    """A subclass makes this layer. It is None if the model does not attend."""

    def encode(self, images: ImageBatch) -> EncodedImages:
        features_BD = self.feature_input(images.features)
        if self.patch_input is None:
            return EncodedImages(features_BD)
        return EncodedImages(features_BD, self.patch_input(images.patches), images.index.cpu())

    def standardise(self, images: ImageTable) -> None:
        super().standardise(images)
        if self.patch_input and images.patches:
            self.patch_input.channels.standardise(*channel_statistics(images.patches, dim=2))
