"""The keys of a model that is built on a pretrained language model, and those of `model=lm`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from phicap.errors import PhicapError
from phicap.inputs.hub_files import HubModel
from phicap.models.attention_model import PatchSettings
from phicap.models.settings import ModelSettings, SearchSettings
from phicap.utils.settings import Length, Probability


class TuningSettings(ModelSettings):
    """Says which language model to load, if any, and how much of it to train."""

    lm: str | None
    lm_revision: str | None
    lm_checksum: str | None
    tuning: Literal["frozen", "lora", "whole"]
    lora_rank: Annotated[int, Field(ge=1, le=1024)]
    lm_learning_rate: PositiveFloat
    whole_softmax: Annotated[float, Field(gt=0, le=1)]


class PretrainedSettings(TuningSettings):
    """Belongs to a model that has a language model, and finds and pins its files."""

    lm: str

    def files(self) -> HubModel:
        """Finds the language model, and refuses other weights than those that a run has pinned."""
        files = HubModel.find(self.lm, "model.lm", self.lm_revision)
        if self.lm_checksum not in (None, files.checksum):
            raise PhicapError(
                f"The run was trained with other weights than those of {self.lm}. "
                "Name their folder as model.lm=FOLDER."
            )
        return files

    def resolved(self) -> Self:
        files = self.files()
        pinned = {"lm": files.source, "lm_revision": files.revision, "lm_checksum": files.checksum}
        return self.model_copy(update=pinned)


class LMSettings(PretrainedSettings, PatchSettings):
    prefix_length: Length
    attention: bool
    dropout: Probability
    phrases: bool
    phrase_count: Annotated[int, Field(ge=1, le=100)]
    phrase_choices: PositiveInt


class LMSearchSettings(SearchSettings):
    no_repeat_content_words: bool
