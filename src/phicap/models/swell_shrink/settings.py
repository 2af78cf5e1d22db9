"""The shrink's settings. `configs/model/swell_shrink.yaml` explains each."""

from typing import Annotated, Literal

from pydantic import Field

from phicap.layers.decoder import DecoderSettings, Length
from phicap.models.base import RegionModelSettings, WordSearchSettings
from phicap.regions.order import Order
from phicap.settings import Probability


class ShrinkSettings(RegionModelSettings, DecoderSettings):
    max_length: Length
    order: Order
    summarizer: Literal["bilstm", "lstm", "mean", "conv"]
    shortcut: bool
    arrangement: Literal["transformation_first", "summary_first"]
    region_dropout: Probability
    region_swap: Probability

    @property
    def reads_codes(self) -> bool:
        return self.arrangement == "summary_first"

    @property
    def reads_boxes(self) -> bool:
        return self.summarizer == "conv" or self.order.endswith("adjacent_first")


class ShrinkSearchSettings(WordSearchSettings):
    prior_weight: Annotated[float, Field(ge=-1, le=1)] = 0
