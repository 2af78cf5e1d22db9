"""These models search with step decoders. The simplest has one, and writes word by word."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from pydantic import NonNegativeInt
from torch import Tensor

from phicap.chunking.pair import Pair
from phicap.decoding.beam import Hypothesis
from phicap.decoding.lexicon import Lexicon, WholeWords
from phicap.decoding.no_repeat import NoRepeatSearch
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.inputs.batch import ImageBatch
from phicap.models.base import PRIOR_CAPTIONS, Beam, CaptionModel
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.nn.step_decoder import EncodedImages, StepDecoder
from phicap.nn.trainable import Example, Loss
from phicap.text.caption import Caption
from phicap.utils.views import sample_of

Words = tuple[int, ...]


class DecoderModel(CaptionModel[Example]):
    """This model's search takes decoders as arguments, so an ensemble can hand it mixed ones."""

    def encode(self, images: ImageBatch) -> EncodedImages:
        return EncodedImages(self.feature_input(images.features))

    @abstractmethod
    def prime(self, images: ImageBatch) -> list[PrimedDecoder]: ...

    @abstractmethod
    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]: ...

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        return self.search(self.prime(images), images, options)


class WordSearchSettings(SearchSettings):
    no_repeat_ngram_size: NonNegativeInt
    no_repeat_content_words: bool


def search_words(
    primed: PrimedDecoder, lexicon: Lexicon, search: SearchSettings, max_length: int
) -> list[list[Hypothesis]]:
    """Returns each image's captions of whole words or of subwords, the best first.

    The prior's weight and each guard are off for a model whose search has no such key.
    """
    prior_weight = getattr(search, "prior_weight", 0)
    ngram_size = getattr(search, "no_repeat_ngram_size", 0)
    content_words_once = getattr(search, "no_repeat_content_words", False)
    words = WordSearch(primed.decoder, search.words_to_choose_from, (1, max_length), prior_weight)
    guarded = NoRepeatSearch(words, lexicon, ngram_size, content_words_once)
    beams = search.run(guarded, guarded.begin(primed.start), primed.start.hidden)
    return list(map(search.ranked, beams))


class WordModel(DecoderModel[Words]):
    """A subclass only makes `self.decoder`. Its settings need `max_length`."""

    Search: ClassVar[type[SearchSettings]] = WordSearchSettings
    decoder: StepDecoder

    def example(self, pair: Pair) -> Words:
        return self.vocabulary.encode(pair.tokens[: self.settings.max_length])

    def prepare(self, examples: Sequence[Words]) -> None:
        if getattr(self.settings, "prior_bias", True):
            self.decoder.start_at_prior(sample_of(examples, PRIOR_CAPTIONS))

    def forward(self, images: ImageBatch, captions: Sequence[Words]) -> Loss:
        encoded = self.encode(images)
        hidden_SK = self.decoder(encoded, captions, encoded.rows())
        smoothing = getattr(self.settings, "label_smoothing", 0)
        bits = self.decoder.log2_loss(hidden_SK, captions, smoothing)
        return Loss({"words": bits}, len(hidden_SK))

    def scores(self, images: ImageBatch, captions: Sequence[Words], rows: Tensor) -> Tensor:
        hidden_SK = self.decoder(self.encode(images), captions, rows)
        tokens_N = self.decoder.ids([len(words) + 1] for words in captions)
        return self.decoder.log2_likelihoods(hidden_SK, captions) / tokens_N

    def prime(self, images: ImageBatch) -> list[PrimedDecoder]:
        return [PrimedDecoder(self.decoder, self.decoder.begin(self.encode(images)))]

    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        return list(map(self._captions, self._beams(decoders[0], options.search)))

    def beam_examples(
        self, images: ImageBatch, search: WordSearchSettings
    ) -> list[list[tuple[str, Words]]]:
        beams = self._beams(self.prime(images)[0], search)
        return [list(map(self._text_and_example, beam)) for beam in beams]

    def _text_and_example(self, found: Hypothesis) -> tuple[str, Words]:
        return self.vocabulary.decode(found.ids), tuple(found.ids)

    def _beams(self, primed: PrimedDecoder, search: WordSearchSettings) -> list[list[Hypothesis]]:
        lexicon = WholeWords(self.vocabulary, self.device)
        return search_words(primed, lexicon, search, self.settings.max_length)

    def _captions(self, beam: list[Hypothesis]) -> Iterator[Caption]:
        for found in beam:
            text = self.vocabulary.decode(found.ids)
            yield Caption(text, found.score, sentence=text)
