"""What training and captioning ask of a model: a loss, and captions."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.devices import memory_set_by, without_tf32
from phicap.errors import PhicapError
from phicap.layers.attention import PatchInput
from phicap.layers.decoder import DecoderSettings
from phicap.layers.feature_input import FeatureInput
from phicap.layers.joint import seen_jointly
from phicap.layers.no_repeat import NoRepeatSearch
from phicap.layers.trainable import Example, Trainable
from phicap.layers.trainable import Loss as Loss
from phicap.layers.word_search import WordSearch
from phicap.layers.writer import Seen
from phicap.limits import MAX_BEAM, MAX_WIDTH
from phicap.regions.settings import SwellSettings
from phicap.search.beam import Hypothesis, PruneBy, best_first
from phicap.settings import Probability, Settings, find_part, parse_settings
from phicap.text.caption import Caption, Phrase
from phicap.text.vocabulary import Vocabulary
from phicap.vision.views import View

if TYPE_CHECKING:
    from phicap.search.consensus import Neighbours

BeamWidth = Annotated[int, Field(ge=1, le=MAX_BEAM)]


class ModelSettings(Settings):
    name: str
    standardise: bool
    feature_dropout: Probability

    @property
    def grid(self) -> int:
        """How many patches a side it reads at most. With any, its inputs are a `View`."""
        return 0


class PatchSettings(ModelSettings):
    """For a model that attends to the image's patches."""

    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)]
    attention_grid: Annotated[int, Field(ge=2, le=64)] = 8
    attention_heads: PositiveInt = 4

    @property
    def grid(self) -> int:
        return self.attention_grid


class AttentionSettings(PatchSettings, DecoderSettings):
    """For a model whose LSTM decoders may do so."""

    label_smoothing: Probability = 0.0
    tie_embeddings: bool = False
    attention: bool = False

    @property
    def grid(self) -> int:
        return self.attention_grid if self.attention else 0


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
    consensus: NonNegativeFloat = 0.0

    @property
    def widest_beam(self) -> int:
        return self.bs

    @property
    def images_per_batch(self) -> int:
        """So many that search takes about the same memory at any beam width."""
        return max(1, self.beams_per_batch // self.widest_beam)


class WordSearchSettings(SearchSettings):
    """For a model that writes its captions word by word."""

    no_repeat_ngram_size: NonNegativeInt = 0
    no_repeat_content_words: bool = False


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
    joins: ClassVar[bool] = False
    """Whether its search takes in all its `members`."""

    def __init__(self, settings: Any, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.feature_input = FeatureInput(feature_width, settings.feature_dropout)
        self.patch_input: PatchInput | None = None
        self.peers = nn.ModuleList()
        self.neighbours: Neighbours | None = None

    @property
    def members(self) -> list[Self]:
        """In an ensemble, it searches together with its `peers`."""
        return [self, *self.peers]

    def see(self, inputs: Any) -> Seen:
        """Its inputs, as its decoders take them."""
        if self.patch_input is None:
            return self.feature_input(inputs)
        features_BD = self.feature_input(inputs.features_BD)
        return View(
            features_BD, self.patch_input(inputs.patches), inputs.rows_B.to(features_BD.device)
        )

    def see_jointly(self, inputs: Any) -> Seen:
        return seen_jointly([member.see(inputs) for member in self.members])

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

    def scores(self, inputs: Any, examples: Sequence[Example], images: Sequence[int], /) -> Tensor:
        """For self-critical training: each example's `Caption.score`, with a gradient."""
        raise NotImplementedError

    def located(self, inputs: Any, captions: list[Caption], /) -> list[Caption]:
        """With what its attention says of where each phrase is."""
        return captions

    @property
    def most_included_words(self) -> int:
        """Of the phrases that `beams` can be told to include."""
        return 0

    def word_beams(
        self, words: WordSearch, seen: Seen, settings: WordSearchSettings
    ) -> list[list[Hypothesis]]:
        """The search of `words`, with the guards against repeats that the settings ask for."""
        if not (settings.no_repeat_ngram_size or settings.no_repeat_content_words):
            return words.run(seen, settings.prune_by)
        said_once = self.vocabulary.content_ids if settings.no_repeat_content_words else []
        guarded = NoRepeatSearch(words, settings.no_repeat_ngram_size, said_once)
        return guarded.run(seen, settings.prune_by)

    def in_words(self, beam: list[Hypothesis], settings: SearchSettings) -> Iterator[Caption]:
        for found in best_first(beam, settings.length_exponent):
            text = self.vocabulary.decode(found.ids)
            yield Caption(text, found.score, sentence=text)

    def ranked(
        self, inputs: Any, settings: SearchSettings, include: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        """`beams`, reranked if the settings say so."""
        beams = self.beams(inputs, settings, include)
        beams = [map(self.as_written, beam) for beam in beams]
        if not settings.consensus:
            return beams
        assert self.neighbours  # Whoever loads or trains the model gives it them.
        features_BD = inputs.features_BD if isinstance(inputs, View) else inputs
        return list(self.neighbours.rerank(features_BD, beams, settings.consensus))

    @torch.no_grad()
    def caption(self, inputs: Any, settings: SearchSettings) -> list[Caption]:
        """`search`, without dropout or gradients, on any number of images."""
        self.eval()
        size = settings.images_per_batch
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        with memory_set_by("search.beams_per_batch", settings.beams_per_batch), without_tf32():
            if settings.consensus:
                return [next(beam) for batch in batches for beam in self.ranked(batch, settings)]
            return [self.as_written(x) for batch in batches for x in self.search(batch, settings)]

    def as_written(self, caption: Caption) -> Caption:
        """Search puts a space between any two tokens, even before a comma."""
        written = self.vocabulary.tokenize.as_written

        def each(phrases: Sequence[Phrase]) -> tuple[Phrase, ...]:
            return tuple(replace(phrase, text=written(phrase.text)) for phrase in phrases)

        if not self.vocabulary.has_punctuation:
            return caption
        texts = replace(caption, text=written(caption.text), sentence=written(caption.sentence))
        return replace(texts, phrases=each(caption.phrases), candidates=each(caption.candidates))


def parse_model(config: Mapping[str, Any]) -> tuple[ModelSettings, SearchSettings]:
    """The `model` and `search` sections, whose keys depend on the model."""
    kind = find_model(config["model"].get("name"))
    settings = parse_settings(kind.Settings, config["model"], "model")
    if isinstance(settings, PatchSettings) and settings.grid:
        width, heads = settings.width, settings.attention_heads
        if width % heads:
            raise PhicapError(f"model.attention_heads={heads} must divide model.width={width}.")
    search = parse_settings(kind.Search, config["search"], "search")
    if search.consensus and isinstance(settings, RegionModelSettings):
        raise PhicapError(
            f"search.consensus compares whole images, and model={settings.name} reads only regions."
        )
    return settings, search


def build_model(
    settings: ModelSettings, vocabulary: Vocabulary, feature_width: int, map_channels: int = 0
) -> CaptionModel[Any]:
    model = find_model(settings.name)(settings, vocabulary, feature_width)
    if isinstance(settings, PatchSettings) and settings.grid:
        sizes = map_channels, settings.width, settings.attention_heads
        model.patch_input = PatchInput(*sizes, settings.feature_dropout)
    return model


def map_channels_in(weights: Mapping[str, Tensor]) -> int:
    return len(weights.get("patch_input.channels.mean", ()))


def find_model(name: object) -> type[CaptionModel[Any]]:
    kind: type[CaptionModel[Any]] = find_part(__package__, "model", name).MODEL
    return kind
