"""What training and captioning ask of a model: a loss, and captions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.split import Splits
from phicap.inputs.statistics import feature_statistics
from phicap.models.settings import CaptionOptions, ModelSettings, SearchSettings
from phicap.nn.feature_input import FeatureInput
from phicap.nn.trainable import Example, Trainable
from phicap.text.caption import Caption, Phrase
from phicap.text.vocabulary import Vocabulary
from phicap.utils.devices import memory_set_by, without_tf32

Beam = Iterable[Caption]
"""A beam holds one image's captions, best first."""
PRIOR_CAPTIONS = 200_000
"""So many captions are enough to start a decoder at the words' frequencies."""


class InputShape(NamedTuple):
    features: int
    channels: int = 0
    """This is the width of a patch, for a model that needs patches."""


class FirstStage(Trainable[Example]):
    """A part of a model that trains alone before the whole, and may then rewrite the captions."""

    name: ClassVar[str]
    """The run stores the stage's curves, checkpoint and record under this name."""
    epochs: int

    @abstractmethod
    def rewrite(self, splits: Splits, search: Any, /) -> tuple[Splits, dict[str, Any]]:
        """Returns the captions for the main stage, and what the run should record of them."""


class CaptionGenerator(nn.Module, ABC):
    """A model, or a wrapper around models such as an ensemble."""

    vocabulary: Vocabulary

    @abstractmethod
    def generate(self, images: ImageBatch, options: CaptionOptions[Any], /) -> Sequence[Beam]:
        """Returns a beam for each image. It is called without dropout or gradients."""

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str], /) -> Tensor | None:
        """Returns each phrase's distribution over one image's patches, if the model has one."""
        return None

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @torch.no_grad()
    def beams(
        self, images: ImageBatch, options: CaptionOptions[Any]
    ) -> Iterator[Iterator[Caption]]:
        """Calls `generate` in batches, so that it takes any number of images."""
        self.eval()
        search = options.search
        words = sum(len(text.split()) for text in options.include)
        size = max(1, search.images_per_batch // (words + 1))  # Each included word adds a beam.
        for start in range(0, len(images), size):
            with memory_set_by("search.beams_per_batch", search.beams_per_batch), without_tf32():
                beams = self.generate(images[start : start + size].to(self.device), options)
            yield from (map(self._as_written, beam) for beam in beams)

    def caption(self, images: ImageBatch, search: SearchSettings) -> list[Caption]:
        return list(map(next, self.beams(images, CaptionOptions(search))))

    def _as_written(self, caption: Caption) -> Caption:
        """Removes the spaces that search has put before commas and other punctuation."""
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
    """If this is true, the training captions go through the chunker."""
    has_own_tokenizer: ClassVar[bool] = False
    """If this is true, the model reads each pair's `text`, and has no use for the vocabulary."""

    def __init__(self, settings: Any, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.feature_input = FeatureInput(shape.features, settings.feature_dropout)

    @abstractmethod
    def example(self, pair: Pair) -> Example:
        """Returns a training caption in the form that `forward` takes."""

    def prepare(self, examples: Sequence[Example]) -> None:
        """A model may set its starting weights from the training captions here."""

    @property
    def writes_phrases(self) -> bool:
        return self.reads_phrases and not self.has_own_tokenizer

    @property
    def max_included_words(self) -> int:
        return 0

    # For self-critical training

    def beam_examples(self, images: ImageBatch, search: Any, /) -> list[list[tuple[str, Example]]]:
        """Returns what `generate` finds, as each caption's text and its example."""
        raise NotImplementedError

    def scores(self, images: ImageBatch, examples: Sequence[Example], rows: Tensor, /) -> Tensor:
        """Returns each example's `Caption.score` for its row of `images`, with a gradient."""
        raise NotImplementedError

    # Before the main stage of training

    def standardise(self, images: ImageTable) -> None:
        """Measures the training images, so that the model's inputs have mean 0 and deviation 1."""
        if images.features and "features" in self.settings.needs:
            self.feature_input.standardise(*feature_statistics(images.features))

    def first_stage(self) -> FirstStage[Example] | None:
        """Returns the stage that the pipeline should train first, if the model has one."""
        return None
