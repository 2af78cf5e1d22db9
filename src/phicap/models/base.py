"""What training and captioning ask of a model: a loss, and captions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.chunking.pair import Pair
from phicap.data.captions import CaptionSet
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.source import EncoderSource, InputSetup, InputSource
from phicap.inputs.statistics import feature_statistics
from phicap.models.settings import CaptionOptions, ModelSettings, SearchSettings
from phicap.nn.feature_input import FeatureInput
from phicap.nn.trainable import Example, Trainable
from phicap.runs.folder import RunFolder
from phicap.text.caption import Caption, Phrase
from phicap.text.vocabulary import TextSettings, Vocabulary
from phicap.training.examples import Examples, Splits
from phicap.training.settings import TrainSettings
from phicap.utils.devices import memory_set_by, without_tf32

Beam = Iterable[Caption]
"""An image's captions, best first."""


class InputShape(NamedTuple):
    features: int
    channels: int = 0
    """Of a patch, for a model that needs patches."""


class TrainingSetup(NamedTuple):
    """What a stage that is trained before the model may draw on."""

    chunker: ChunkerSettings
    text: TextSettings
    train: TrainSettings
    search: SearchSettings
    init_from: RunFolder | None = None


class PreparedInputs(NamedTuple):
    captions: CaptionSet
    """Without the photos that could not be read."""
    location: Path
    source: Callable[[RunFolder], InputSource[Any]]
    """If the source has to be trained, this trains it into the run."""


class CaptionGenerator(nn.Module, ABC):
    """A model, or a wrapper around models such as an ensemble."""

    vocabulary: Vocabulary

    @abstractmethod
    def generate(self, images: ImageBatch, options: CaptionOptions[Any], /) -> Sequence[Beam]:
        """One caption or more for each image. It is called without dropout or gradients."""

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str], /) -> Tensor | None:
        """For a model that can place phrases: each one's distribution over one image's patches."""
        return None

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @torch.no_grad()
    def beams(
        self, images: ImageBatch, options: CaptionOptions[Any]
    ) -> Iterator[Iterator[Caption]]:
        """`generate`, on any number of images."""
        self.eval()
        search, words = options.search, sum(len(text.split()) for text in options.include)
        size = max(1, search.images_per_batch // (words + 1))  # Each included word adds a beam.
        for start in range(0, len(images), size):
            with memory_set_by("search.beams_per_batch", search.beams_per_batch), without_tf32():
                beams = self.generate(images[start : start + size].to(self.device), options)
            yield from (map(self._as_written, beam) for beam in beams)

    def caption(self, images: ImageBatch, search: SearchSettings) -> list[Caption]:
        return list(map(next, self.beams(images, CaptionOptions(search))))

    def _as_written(self, caption: Caption) -> Caption:
        """Search puts a space between any two tokens, even before a comma."""
        written = self.vocabulary.tokenize.as_written

        def each(phrases: Sequence[Phrase]) -> tuple[Phrase, ...]:
            return tuple(replace(phrase, text=written(phrase.text)) for phrase in phrases)

        if not self.vocabulary.has_punctuation:
            return caption
        texts = replace(caption, text=written(caption.text), sentence=written(caption.sentence))
        return replace(texts, phrases=each(caption.phrases), candidates=each(caption.candidates))


class CaptionModel(Trainable[Example], CaptionGenerator):
    """A subclass has `example`, `forward` and `generate`. All else is optional."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    Search: ClassVar[type[SearchSettings]] = SearchSettings
    reads_phrases = False
    """Whether its training captions go through the chunker."""
    has_own_tokenizer: ClassVar[bool] = False
    """Then it reads each pair's `text`, and has no use for the vocabulary."""

    def __init__(self, settings: Any, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__()
        self.settings, self.vocabulary = settings, vocabulary
        self.feature_input = FeatureInput(shape.features, settings.feature_dropout)

    @abstractmethod
    def example(self, pair: Pair) -> Example:
        """A training caption in the form that `forward` takes."""

    def prepare(self, examples: Sequence[Example]) -> None:
        """May set starting weights from the training captions."""

    @property
    def writes_phrases(self) -> bool:
        return self.reads_phrases and not self.has_own_tokenizer

    @property
    def max_included_words(self) -> int:
        return 0

    # For self-critical training

    def beam_examples(self, images: ImageBatch, search: Any, /) -> list[list[tuple[str, Example]]]:
        """What `generate` finds, as each caption's text and its example."""
        raise NotImplementedError

    def scores(self, images: ImageBatch, examples: Sequence[Example], rows: Tensor, /) -> Tensor:
        """Each example's `Caption.score` for its row of `images`, with a gradient."""
        raise NotImplementedError

    # Inputs and stages

    @staticmethod
    def input_source(settings: Any, setup: InputSetup, run: RunFolder) -> InputSource[Any]:
        """That of a finished run."""
        return EncoderSource(setup, settings.needs, settings.grid)

    @staticmethod
    def prepare_inputs(
        settings: Any,
        setup: InputSetup,
        captions: CaptionSet,
        splits: Sequence[str],
        training: TrainingSetup,
    ) -> PreparedInputs:
        """Does all that bad input can stop, before there is a run folder."""
        source = EncoderSource(setup, settings.needs, settings.grid)
        return PreparedInputs(source.extract(captions, splits), source.location, lambda _: source)

    def standardise(self, images: ImageTable) -> None:
        if images.features:
            self.feature_input.standardise(*feature_statistics(images.features))

    def pretrain(
        self, splits: Splits, training: TrainingSetup, run: RunFolder
    ) -> tuple[Splits, dict[str, Any]]:
        """A stage before the main one. Returns the captions to go on with, and what to record."""
        return splits, {}

    def examples(self, splits: Splits) -> tuple[Examples, Examples]:
        """An image's captions come in one batch if they share more than its features."""
        by_image = bool(self.settings.needs & {"patches", "regions"} or splits.train.images.photos)
        train, val = (
            Examples(list(map(self.example, split.pairs)), split.owners, split.images, by_image)
            for split in splits
        )
        return train, val
