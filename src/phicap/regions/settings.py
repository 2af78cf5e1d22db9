"""The swell's settings. `configs/model/swell_shrink.yaml` explains each."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from phicap.layers.decoder import DecoderSettings, Length
from phicap.settings import Probability, Settings

Count = Annotated[int, Field(ge=1, le=1000)]


class AlignmentSettings(Settings):
    epochs: PositiveInt
    verbs: bool
    resemblance: Annotated[float, Field(ge=-1, le=1)]


class SwellSettings(DecoderSettings):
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
    align: AlignmentSettings
