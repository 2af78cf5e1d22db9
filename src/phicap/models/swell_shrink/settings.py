"""Swell-shrink's settings. `configs/model/swell_shrink.yaml` explains each."""

import logging
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from phicap.errors import PhicapError
from phicap.inputs.batch import Need
from phicap.models.settings import ModelSettings
from phicap.models.swell_shrink.order import Order
from phicap.models.word_model import WordSearchSettings
from phicap.nn.lstm_decoder import LSTMSettings
from phicap.runs.folder import RunFolder
from phicap.utils.settings import Length, Probability, Settings, parse_settings

Count = Annotated[int, Field(ge=1, le=1000)]

log = logging.getLogger(__name__)


class AlignmentSettings(Settings):
    epochs: PositiveInt
    verbs: bool
    resemblance: Annotated[float, Field(ge=-1, le=1)]


class SwellSettings(LSTMSettings):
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
    align: AlignmentSettings


class ShrinkSettings(ModelSettings, LSTMSettings):
    k: Count
    swell: SwellSettings
    max_length: Length
    order: Order
    summarizer: Literal["bilstm", "lstm", "mean", "conv"]
    shortcut: bool
    arrangement: Literal["transformation_first", "summary_first"]
    region_dropout: Probability
    region_swap: Probability

    @property
    def needs(self) -> set[Need]:
        needs: set[Need] = {"regions"}
        if self.arrangement == "summary_first":
            needs.add("region_vectors")
        if self.summarizer == "conv" or self.order.endswith("adjacent_first"):
            needs.add("boxes")
        return needs

    def resolved(self) -> Self:
        """A swell that is reused brings its own settings."""
        if not self.swell.reuse:
            return self
        (earlier := RunFolder(self.swell.reuse)).require_finished()
        if "swell" not in earlier.record():
            raise PhicapError(f"model.swell.reuse={earlier.path} is a run without a trained swell.")
        log.info("Reusing the swell of %s, with its model.swell settings.", earlier.path)
        values = earlier.config()["model"].get("swell", {}) | {"reuse": earlier.path}
        return self.model_copy(
            update={"swell": parse_settings(SwellSettings, values, "model.swell")}
        )


class ShrinkSearchSettings(WordSearchSettings):
    prior_weight: Annotated[float, Field(ge=-1, le=1)]
