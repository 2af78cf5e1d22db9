"""This baseline is a small pre-norm Transformer decoder that attends to the patches.

The image's features take the place of a start token. All layers share the patches' keys and values.
Shapes: N sequences, T steps of the longest, S steps of all end to end, K width, Q = 3K.
"""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from phicap.models.attention_model import AttentionModel, AttentionSettings
from phicap.models.base import InputShape
from phicap.models.word_model import WordModel, Words
from phicap.nn.attention import attend, attention_kernel
from phicap.nn.fast_cpu import Dropout
from phicap.nn.step_decoder import DecoderState, EncodedImages, Sequences, StepDecoder, on_host
from phicap.nn.tied_embedding import TiedEmbedding
from phicap.text.vocabulary import END, Vocabulary
from phicap.utils.devices import on_device
from phicap.utils.settings import Probability


class TransformerSettings(AttentionSettings):
    layers: Annotated[int, Field(ge=1, le=48)]
    dropout: Probability


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.to_words = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.to_patches = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.from_words = nn.Linear(width, width)
        self.from_patches = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(
        self,
        state: DecoderState,
        hidden_SK: Tensor,
        places_S: Tensor,
        steps: int,
        past_NTQ: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Reads whole sequences, or one step after `past_NTQ`. Returns states and the new past.

        `places_S` are the steps' places among the N × T of the padded sequences.
        """
        new_SQ = self.to_words(hidden_SK)
        padded = new_SQ.new_zeros(len(state.hidden) * steps, new_SQ.shape[1])
        all_NTQ = padded.index_copy(0, places_S, new_SQ).unflatten(0, (-1, steps))
        if past_NTQ is not None:
            all_NTQ = torch.cat([past_NTQ, all_NTQ], dim=1)
        queries, keys, values = all_NTQ.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        with attention_kernel(queries):
            found = functional.scaled_dot_product_attention(
                queries[:, :, -steps:], keys, values, is_causal=past_NTQ is None
            )
        found_SK = found.transpose(1, 2).flatten(0, 1).flatten(1).index_select(0, places_S)
        hidden_SK = hidden_SK + self.dropout(self.from_words(found_SK))
        encoded = state.encoded
        found_SK = attend(
            self.to_patches(hidden_SK), encoded.keys_values, encoded.images_of(state.images)
        )
        hidden_SK = hidden_SK + self.dropout(self.from_patches(found_SK))
        return hidden_SK + self.dropout(self.feed_forward(hidden_SK)), all_NTQ


class TransformerDecoder(StepDecoder):
    def __init__(self, settings: TransformerSettings, words: int, feature_width: int) -> None:
        super().__init__()
        width = settings.width
        self.image = nn.Linear(feature_width, width)
        self.embedding = nn.Embedding(words, width)
        self.position = nn.Embedding(settings.max_length + 1, width)
        self.blocks = nn.ModuleList(
            Block(width, settings.attention_heads, settings.dropout) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, words)
        if settings.tie_embeddings:
            self.embedding = TiedEmbedding(self.output)
        self.dropout = Dropout(settings.dropout)

    def forward(self, encoded: EncodedImages, sequences: Sequences, images: Tensor) -> Tensor:
        times_S = on_host(range(len(words) + 1) for words in sequences)
        owners_S = (times_S == 0).cumsum(0) - 1
        steps = int(times_S.max()) + 1
        words_SK = self.embedding(self.ids((END, *words) for words in sequences))
        first_NK = (
            self.image(encoded.features).index_select(0, self.moved(images)).to(words_SK.dtype)
        )
        hidden_SK = words_SK.index_copy(0, self.moved((times_S == 0).nonzero()[:, 0]), first_NK)
        hidden_SK = self.dropout(hidden_SK + self.position(self.moved(times_S)))
        state = DecoderState(first_NK, images[on_device(owners_S, images.device)], encoded)
        return self._through(state, hidden_SK, self.moved(owners_S * steps + times_S), steps).hidden

    def begin(self, encoded: EncodedImages) -> DecoderState:
        first_NK = self.image(encoded.features)
        return self.step(DecoderState(first_NK, self.ids([range(len(encoded))]), encoded), first_NK)

    def step(self, state: DecoderState, inputs_NK: Tensor) -> DecoderState:
        time = state.memory[0].shape[1] if state.memory else 0
        hidden_NK = inputs_NK + self.position.weight[time]
        places_N = torch.arange(len(hidden_NK), device=hidden_NK.device)
        return self._through(state, hidden_NK, places_N, 1)

    def _through(
        self, state: DecoderState, hidden_SK: Tensor, places_S: Tensor, steps: int
    ) -> DecoderState:
        """Runs all blocks. The state's memory is each block's past queries, keys and values."""
        pasts = []
        for layer, block in enumerate(self.blocks):
            before = state.memory[layer] if state.memory else None
            hidden_SK, past = block(state, hidden_SK, places_S, steps, before)
            pasts.append(past)
        return replace(state, hidden=self.norm(hidden_SK), memory=tuple(pasts))


class Transformer(WordModel, AttentionModel[Words]):
    Settings = TransformerSettings

    def __init__(
        self, settings: TransformerSettings, vocabulary: Vocabulary, shape: InputShape
    ) -> None:
        super().__init__(settings, vocabulary, shape)
        self.decoder = TransformerDecoder(settings, vocabulary.size, shape.features)
        self.patch_input = settings.patch_input(shape)
