"""What training and captioning ask of a model: a loss, and captions."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from phicap.chunking.pair import Pair
from phicap.devices import memory_set_by
from phicap.errors import PhicapError
from phicap.layers.feature_input import FeatureInput
from phicap.layers.trainable import Example, Trainable
from phicap.layers.trainable import Loss as Loss
from phicap.limits import MAX_BEAM
from phicap.regions.settings import SwellSettings
from phicap.search.beam import Hypothesis, PruneBy, best_first
from phicap.settings import Probability, Settings, find_part, parse_settings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary

BeamWidth = Annotated[int, Field(ge=1, le=MAX_BEAM)]


class ModelSettings(Settings):
    name: str
    standardise: bool
    feature_dropout: Probability


class RegionModelSettings(ModelSettings):
    """For a model that reads an image's regions, a list of `Region`, in place of its features."""

    k: Annotated[int, Field(ge=1, le=1000)]
    swell: SwellSettings

    @property
    def reads_codes(self) -> bool:
        """Whether it reads the regions' vectors, and not their phrases."""
        return False

    @property
    def reads_boxes(self) -> bool:
        return False


class SearchSettings(Settings):
    bs: BeamWidth
    prune_by: PruneBy
    length_exponent: Annotated[float, Field(ge=0, le=4)]
    beams_per_batch: PositiveInt = 4096

    @property
    def widest_beam(self) -> int:
        return self.bs

    @property
    def images_per_batch(self) -> int:
        """So many that search takes about the same memory at any beam width."""
        return max(1, self.beams_per_batch // self.widest_beam)


class Refiner(Trainable[Example]):
    """A part of a model that is trained first, and whose phrases then refine the captions'."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs

    @abstractmethod
    def phrases(self, features_BD: Tensor, settings: Any) -> list[list[list[str]]]:
        """For each image, the words of each phrase that it generates."""


class CaptionModel(Trainable[Example]):
    Settings: ClassVar[type[ModelSettings]]
    Search: ClassVar[type[SearchSettings]] = SearchSettings
    reads_phrases: ClassVar[bool] = False
    """Whether its training captions go through the chunker."""
    batches_by_image: ClassVar[bool] = False
    """Whether an image's captions come in one batch, so that they can share work."""

    def __init__(self, settings: Any, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.feature_input = FeatureInput(feature_width, settings.feature_dropout)

    @abstractmethod
    def example(self, pair: Pair) -> Example: ...

    @abstractmethod
    def prepare(self, examples: Sequence[Example]) -> None:
        """Sets starting weights from the training captions."""

    def refiner(self) -> Refiner[Example] | None:
        return None

    @abstractmethod
    def search(self, inputs: Any, settings: Any, /) -> list[Caption]: ...

    def beams(
        self, inputs: Any, settings: Any, include: Sequence[str] = (), /
    ) -> list[Iterator[Caption]]:
        """Each image's captions, best first, for a model that can offer several."""
        raise PhicapError(f"model={self.settings.name} gives only one caption for an image.")

    @property
    def most_included_words(self) -> int:
        """Of the phrases that `beams` can be told to include."""
        return 0

    def in_words(self, beam: list[Hypothesis], settings: SearchSettings) -> Iterator[Caption]:
        for found in best_first(beam, settings.length_exponent):
            text = self.vocabulary.decode(found.ids)
            yield Caption(text, found.score, sentence=text)

    @torch.no_grad()
    def caption(self, inputs: Any, settings: SearchSettings) -> list[Caption]:
        """`search`, without dropout or gradients, on any number of images."""
        self.eval()
        size = settings.images_per_batch
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        with memory_set_by("search.beams_per_batch", settings.beams_per_batch):
            return [caption for batch in batches for caption in self.search(batch, settings)]


def parse_model(config: Mapping[str, Any]) -> tuple[ModelSettings, SearchSettings]:
    """The `model` and `search` sections, whose keys depend on the model."""
    kind = find_model(config["model"].get("name"))
    settings = parse_settings(kind.Settings, config["model"], "model")
    return settings, parse_settings(kind.Search, config["search"], "search")


def build_model(
    settings: ModelSettings, vocabulary: Vocabulary, feature_width: int
) -> CaptionModel[Any]:
    return find_model(settings.name)(settings, vocabulary, feature_width)


def find_model(name: object) -> type[CaptionModel[Any]]:
    kind: type[CaptionModel[Any]] = find_part(__package__, "model", name).MODEL
    return kind
