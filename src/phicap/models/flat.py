"""The paper's baseline: one LSTM over the caption's words (section VI-C)."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from phicap.chunking.pair import Pair
from phicap.layers.decoder import Decoder, Length
from phicap.layers.joint import jointly
from phicap.layers.word_search import WordSearch
from phicap.models.base import AttentionSettings, CaptionModel, Loss, WordSearchSettings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary

Words = tuple[int, ...]


class FlatSettings(AttentionSettings):
    max_length: Length


class FlatLSTM(CaptionModel[Words]):
    Settings = FlatSettings
    Search = WordSearchSettings
    joins = True
    settings: FlatSettings

    def __init__(self, settings: FlatSettings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        options = settings.attention, settings.tie_embeddings
        self.decoder = Decoder(settings, vocabulary.size, feature_width, *options)

    def example(self, pair: Pair) -> Words:
        return self.vocabulary.encode(pair.tokens[: self.settings.max_length])

    def prepare(self, examples: Sequence[Words]) -> None:
        self.decoder.prepare(examples)

    def loss(self, inputs: Any, examples: Sequence[Words]) -> Loss:
        hidden = self.decoder.read_words(self.see(inputs), examples)
        targets, smoothing = self.decoder.targets(examples), self.settings.label_smoothing
        return Loss({"words": self.decoder.bits(hidden, targets, smoothing)}, len(hidden))

    def scores(self, inputs: Any, examples: Sequence[Words], images: Sequence[int]) -> Tensor:
        hidden = self.decoder.read_words(self.see(inputs), examples, images)
        return self.decoder.scores(hidden, examples)

    def search(self, inputs: Any, settings: WordSearchSettings) -> list[Caption]:
        return list(map(next, self.beams(inputs, settings)))

    def beams(
        self, inputs: Any, settings: WordSearchSettings, _: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        decoder = jointly([member.decoder for member in self.members])
        words = WordSearch(decoder, settings.bs, 1, self.settings.max_length)
        beams = self.word_beams(words, self.see_jointly(inputs), settings)
        return [self.in_words(beam, settings) for beam in beams]


MODEL = FlatLSTM
