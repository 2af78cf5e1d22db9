"""Today's usual baseline: a small pre-norm Transformer decoder that attends to the patches.

The image's features take the place of a start token. All layers share the patches' keys and values.
Shapes: N sequences, T steps of the longest, S steps of all end to end, K width, Q = 3K.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from phicap.chunking.pair import Pair
from phicap.layers.attention import attend
from phicap.layers.decoder import Length
from phicap.layers.dropout import Dropout
from phicap.layers.joint import jointly
from phicap.layers.tied_embedding import TiedEmbedding
from phicap.layers.word_search import WordSearch
from phicap.layers.writer import Writer
from phicap.models.base import CaptionModel, Loss, PatchSettings, WordSearchSettings
from phicap.settings import Probability
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary
from phicap.vision.views import View

Words = tuple[int, ...]


class TransformerSettings(PatchSettings):
    layers: Annotated[int, Field(ge=1, le=48)]
    max_length: Length
    dropout: Probability
    label_smoothing: Probability
    tie_embeddings: bool = False


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        self.to_words = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.to_patches = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.from_words, self.from_patches = nn.Linear(width, width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, x_SK: Tensor, is_step_NT: Tensor, past_NTQ: Tensor | None, seen: View, rows_S: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Whole sequences, or one step after the `past`. It also returns the new past."""
        new_SQ, steps = self.to_words(x_SK), is_step_NT.shape[1]
        all_NTQ = new_SQ.new_zeros(*is_step_NT.shape, new_SQ.shape[1])
        all_NTQ[is_step_NT] = new_SQ
        if past_NTQ is not None:
            all_NTQ = torch.cat([past_NTQ, all_NTQ], dim=1)
        queries, keys, values = all_NTQ.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        found = functional.scaled_dot_product_attention(
            queries[:, :, -steps:], keys, values, is_causal=past_NTQ is None
        )
        x_SK = x_SK + self.dropout(self.from_words(found.transpose(1, 2)[is_step_NT].flatten(1)))
        found_SK = attend(self.to_patches(x_SK), seen.patches, rows_S)
        x_SK = x_SK + self.dropout(self.from_patches(found_SK))
        return x_SK + self.dropout(self.feed_forward(x_SK)), all_NTQ


class State(NamedTuple):
    hidden: Tensor
    images: Tensor
    pasts: list[Tensor]
    seen: View

    def select(self, rows: Tensor | slice) -> "State":
        return State(self.hidden[rows], self.images[rows], [x[rows] for x in self.pasts], self.seen)


class TransformerDecoder(Writer):
    def __init__(self, settings: TransformerSettings, words: int, feature_width: int) -> None:
        super().__init__()
        width, heads, dropout = settings.width, settings.attention_heads, settings.dropout
        self.image = nn.Linear(feature_width, width)
        self.embedding = nn.Embedding(words, width)
        self.position = nn.Embedding(settings.max_length + 1, width)
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, words)
        if settings.tie_embeddings:
            self.embedding = TiedEmbedding(self.output)
        self.dropout = Dropout(dropout)

    def read(self, seen: View, sequences: Sequence[Words], images: Sequence[int]) -> Tensor:
        """Teacher forcing: the states (S, K) after each image and after each word."""
        images_N, lengths_N = self.ids([images]), self.ids([map(len, sequences)])
        is_step_NT = torch.arange(int(lengths_N.max()) + 1).to(lengths_N) <= lengths_N[:, None]
        owners_S, times_S = is_step_NT.nonzero().T
        words_SK = self.embedding(self.ids((0, *words) for words in sequences))
        first_NK = self.image(seen.features_BD).index_select(0, images_N).to(words_SK.dtype)
        x_SK = words_SK.masked_scatter(times_S[:, None] == 0, first_NK) + self.position(times_S)
        return self._through(self.dropout(x_SK), is_step_NT, [], seen, images_N[owners_S]).hidden

    def begin(self, seen: View) -> State:
        images_N = self.ids([range(len(seen))])
        return self._step(self.image(seen.features_BD), [], seen, images_N)

    def branch(self, state: State, rows: Tensor, table: Tensor, ids: Tensor) -> State:
        parents = state.select(rows)
        return self._step(table[ids], parents.pasts, state.seen, parents.images)

    def _step(self, x_NK: Tensor, pasts: list[Tensor], seen: View, images_N: Tensor) -> State:
        x_NK = x_NK + self.position.weight[pasts[0].shape[1] if pasts else 0]
        return self._through(x_NK, images_N[:, None] >= 0, pasts, seen, images_N)

    def _through(
        self, x_SK: Tensor, is_step_NT: Tensor, pasts: list[Tensor], seen: View, images_S: Tensor
    ) -> State:
        new_pasts, rows_S = [], seen.rows_B[images_S]
        for at, block in enumerate(self.blocks):
            x_SK, past = block(x_SK, is_step_NT, pasts[at] if pasts else None, seen, rows_S)
            new_pasts.append(past)
        return State(self.norm(x_SK), images_S, new_pasts, seen)


class Transformer(CaptionModel[Words]):
    Settings = TransformerSettings
    Search = WordSearchSettings
    joins = True
    settings: TransformerSettings

    def __init__(self, settings: TransformerSettings, vocabulary: Vocabulary, width: int) -> None:
        super().__init__(settings, vocabulary, width)
        self.decoder = TransformerDecoder(settings, vocabulary.size, width)

    def example(self, pair: Pair) -> Words:
        return self.vocabulary.encode(pair.tokens[: self.settings.max_length])

    def prepare(self, examples: Sequence[Words]) -> None:
        self.decoder.start_at_prior(examples)

    def loss(self, inputs: View, examples: Sequence[Words]) -> Loss:
        hidden = self.decoder.read(self.see(inputs), examples, range(len(examples)))
        targets, smoothing = self.decoder.targets(examples), self.settings.label_smoothing
        return Loss({"words": self.decoder.bits(hidden, targets, smoothing)}, len(hidden))

    def scores(self, inputs: View, examples: Sequence[Words], images: Sequence[int]) -> Tensor:
        return self.decoder.scores(self.decoder.read(self.see(inputs), examples, images), examples)

    def search(self, inputs: View, settings: WordSearchSettings) -> list[Caption]:
        return list(map(next, self.beams(inputs, settings)))

    def beams(
        self, inputs: View, settings: WordSearchSettings, _: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        decoder = jointly([member.decoder for member in self.members])
        words = WordSearch(decoder, settings.bs, 1, self.settings.max_length)
        beams = self.word_beams(words, self.see_jointly(inputs), settings)
        return [self.in_words(beam, settings) for beam in beams]


MODEL = Transformer
