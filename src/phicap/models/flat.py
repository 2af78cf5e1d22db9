"""The paper's baseline: one LSTM over the caption's words (section VI-C)."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from phicap.chunking.pair import Pair
from phicap.layers.decoder import Decoder, DecoderSettings, Length
from phicap.layers.word_search import WordSearch
from phicap.models.base import CaptionModel, Loss, ModelSettings, SearchSettings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary

Words = tuple[int, ...]


class FlatSettings(ModelSettings, DecoderSettings):
    max_length: Length


class FlatLSTM(CaptionModel[Words]):
    Settings = FlatSettings
    settings: FlatSettings

    def __init__(self, settings: FlatSettings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        self.decoder = Decoder(settings, vocabulary.size, feature_width)

    def example(self, pair: Pair) -> Words:
        return self.vocabulary.encode(pair.tokens[: self.settings.max_length])

    def prepare(self, examples: Sequence[Words]) -> None:
        self.decoder.prepare(examples)

    def loss(self, features_BD: Tensor, examples: Sequence[Words]) -> Loss:
        hidden = self.decoder.read_words(self.feature_input(features_BD), examples)
        return Loss(
            {"words": self.decoder.bits(hidden, self.decoder.targets(examples))}, len(hidden)
        )

    def search(self, features_BD: Tensor, settings: SearchSettings) -> list[Caption]:
        return list(map(next, self.beams(features_BD, settings)))

    def beams(
        self, features_BD: Tensor, settings: SearchSettings, _: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        words = WordSearch(self.decoder, settings.bs, 1, self.settings.max_length)
        beams = words.run(self.feature_input(features_BD), settings.prune_by)
        return [self.in_words(beam, settings) for beam in beams]


MODEL = FlatLSTM
