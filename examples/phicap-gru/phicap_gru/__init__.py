"""A GRU captioner. The image's features are its first hidden state.

Shapes: N captions, T steps, K width.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

import phicap


class GRUSettings(phicap.ModelSettings):
    width: int
    max_length: int
    dropout: float


class GRUDecoder(phicap.StepDecoder):
    def __init__(self, settings: GRUSettings, words: int, features: int) -> None:
        super().__init__()
        self.image = nn.Sequential(nn.Linear(features, settings.width), nn.Tanh())
        self.embedding = nn.Embedding(words, settings.width)
        self.gru = nn.GRU(settings.width, settings.width, batch_first=True)
        self.output = nn.Linear(settings.width, words)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(
        self, encoded: phicap.EncodedImages, captions: Sequence[Sequence[int]], images: Tensor
    ) -> Tensor:
        """For training: the state before each word of each caption, and before its end."""
        words_NT, is_step_NT = self.shifted(captions)
        first_NK = self.image(encoded.features).index_select(0, images).float()
        hidden_NTK: Tensor = self.gru(self.dropout(self.embedding(words_NT)), first_NK[None])[0]
        return hidden_NTK[is_step_NT]

    def begin(self, encoded: phicap.EncodedImages) -> phicap.DecoderState:
        """For search: each image's state after the start token, whose id is 0."""
        images = torch.arange(len(encoded), device=encoded.features.device)
        state = phicap.DecoderState(self.image(encoded.features), images, encoded)
        return self.step(state, self.embedding(torch.zeros_like(images)))

    def step(self, state: phicap.DecoderState, inputs_NK: Tensor) -> phicap.DecoderState:
        _, hidden_1NK = self.gru(inputs_NK[:, None], state.hidden[None])
        return replace(state, hidden=hidden_1NK[0])


class GRUCaptioner(phicap.WordModel):
    Settings = GRUSettings

    def __init__(
        self, settings: GRUSettings, vocabulary: phicap.Vocabulary, shape: phicap.InputShape
    ) -> None:
        super().__init__(settings, vocabulary, shape)
        self.decoder = GRUDecoder(settings, vocabulary.size, shape.features)
