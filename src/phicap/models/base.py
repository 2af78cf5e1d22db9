"""What training and captioning ask of a model: a loss, and captions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.layers.feature_input import FeatureInput
from phicap.search.beam import PruneBy
from phicap.settings import Probability, Settings, find_part, parse_settings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary

BeamWidth = Annotated[int, Field(ge=1, le=1000)]
HYPOTHESES_PER_BATCH = 2048


class ModelSettings(Settings):
    name: str
    standardise: bool
    feature_dropout: Probability


class SearchSettings(Settings):
    bs: BeamWidth
    prune_by: PruneBy
    length_exponent: Annotated[float, Field(ge=0, le=4)]

    @property
    def widest_beam(self) -> int:
        return self.bs

    @property
    def images_per_batch(self) -> int:
        """So many that search takes about the same memory at any beam width."""
        return max(1, HYPOTHESES_PER_BATCH // self.widest_beam)


class Loss(NamedTuple):
    """Sums over a batch, so that batches of any size add up."""

    parts: dict[str, Tensor]
    tokens: int

    @property
    def mean(self) -> Tensor:
        return torch.stack(list(self.parts.values())).sum() / self.tokens


Example = TypeVar("Example")


class Trainable(nn.Module, ABC, Generic[Example]):
    """`Example` is one training caption, in whatever form the loss wants it."""

    @abstractmethod
    def loss(self, features_BD: Tensor, examples: Sequence[Example]) -> Loss: ...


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
    def search(self, features_BD: Tensor, settings: Any) -> list[Caption]: ...

    @torch.no_grad()
    def caption(self, features_BD: Tensor, settings: SearchSettings) -> list[Caption]:
        """`search`, without dropout or gradients, on any number of images."""
        self.eval()
        batches = features_BD.split(settings.images_per_batch)
        return [caption for batch in batches for caption in self.search(batch, settings)]


def parse_model(config: Mapping[str, Any]) -> tuple[ModelSettings, SearchSettings]:
    """The `model` and `search` sections, whose keys depend on the model."""
    kind = _find_model(config["model"].get("name"))
    settings = parse_settings(kind.Settings, config["model"], "model")
    return settings, parse_settings(kind.Search, config["search"], "search")


def build_model(
    settings: ModelSettings, vocabulary: Vocabulary, feature_width: int
) -> CaptionModel[Any]:
    return _find_model(settings.name)(settings, vocabulary, feature_width)


def _find_model(name: object) -> type[CaptionModel[Any]]:
    kind: type[CaptionModel[Any]] = find_part(__package__, "model", name).MODEL
    return kind
