"""What word search asks of a decoder, be it an LSTM, a Transformer or an ensemble of them.

Shapes: N hypotheses, S steps of all sequences end to end, K width, V vocabulary.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.layers.tied_embedding import TiedEmbedding
from phicap.layers.word_loss import smoothing_nats, word_nats
from phicap.products import linear
from phicap.text.vocabulary import END

BITS_PER_NAT = 1 / math.log(2)
Seen = Any
"""A batch of images as a decoder takes it: features (B, D), a `View`, or one for each member."""


class WriterState(Protocol):
    @property
    def hidden(self) -> Tensor:
        """(N, K), from which the next word is predicted."""

    @property
    def images(self) -> Tensor: ...

    def select(self, rows: Tensor | slice) -> Self: ...


class Writer(nn.Module, ABC):
    embedding: nn.Embedding | TiedEmbedding
    output: nn.Linear
    dropout: nn.Module

    @abstractmethod
    def begin(self, seen: Seen, /) -> WriterState:
        """One row for each image, ready for its first word."""

    @abstractmethod
    def branch(self, state: Any, rows: Tensor, table: Tensor, ids: Tensor) -> WriterState:
        """One step from each of `rows`, on the row of `table` that `ids` gives for it."""

    def log2_probs(self, state: WriterState, prior_weight: float = 0) -> Tensor:
        return self.log2_probs_after(state.hidden, prior_weight)

    def log2_probs_after(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        """The next word's distribution (N, V).

        `prior_weight` tilts it towards common words, by the bias that `start_at_prior` has set.
        """
        logits_NV = linear(hidden_NK, self.output.weight, self.output.bias * (1 + prior_weight))
        return functional.log_softmax(logits_NV, dim=1).mul_(BITS_PER_NAT)

    @torch.no_grad()
    def start_at_prior(self, sequences: Iterable[Sequence[int]]) -> None:
        """Starts the output at the words' frequencies, which spares it learning them."""
        counts = self.targets(sequences).bincount(minlength=self.output.out_features) + 1
        self.output.bias.copy_((counts / counts.sum()).log())

    def ids(self, sequences: Iterable[Iterable[int]]) -> Tensor:
        """`sequences` end to end."""
        ids = list(chain.from_iterable(sequences))
        return torch.tensor(ids, dtype=torch.long, device=next(self.parameters()).device)

    def targets(self, sequences: Iterable[Sequence[int]]) -> Tensor:
        """What teacher forcing should predict: each sequence, then its end token."""
        return self.ids((*sequence, END) for sequence in sequences)

    def bits(self, hidden_SK: Tensor, targets_S: Tensor, smoothing: float = 0) -> Tensor:
        """-Σ log₂ p of the targets. Labels are smoothed only in training."""
        hidden_SK = self.dropout(hidden_SK)
        nats = word_nats(self.output, hidden_SK, targets_S)
        if smoothing and self.training:
            nats = nats + smoothing * smoothing_nats(self.output, hidden_SK, targets_S)
        return nats * BITS_PER_NAT

    def log2_probs_of(self, hidden_SK: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Of each whole sequence (N), with its end token."""
        logits_SV = self.output(self.dropout(hidden_SK))
        nats_S = functional.cross_entropy(logits_SV, self.targets(sequences), reduction="none")
        owners_S = self.ids([at] * (len(words) + 1) for at, words in enumerate(sequences))
        return nats_S.new_zeros(len(sequences)).index_add(0, owners_S, nats_S) * -BITS_PER_NAT

    def scores(self, hidden_SK: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Their means a token."""
        tokens_N = self.ids([len(words) + 1] for words in sequences)
        return self.log2_probs_of(hidden_SK, sequences) / tokens_N
