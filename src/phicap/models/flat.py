"""The phi-LSTM paper's baseline is one LSTM over the caption's words (section VI-C)."""

from phicap.models.attention_model import AttentionLSTMSettings, AttentionModel
from phicap.models.base import InputShape
from phicap.models.word_model import WordModel, Words
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.text.vocabulary import Vocabulary


class FlatLSTM(WordModel, AttentionModel[Words]):
    Settings = AttentionLSTMSettings
    decoder: LSTMDecoder

    def __init__(
        self, settings: AttentionLSTMSettings, vocabulary: Vocabulary, shape: InputShape
    ) -> None:
        super().__init__(settings, vocabulary, shape)
        self.decoder = LSTMDecoder(
            settings,
            vocabulary.size,
            shape.features,
            attention=settings.attention,
            tied=settings.tie_embeddings,
        )
        self.patch_input = settings.patch_input(shape)
