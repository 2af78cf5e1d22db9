"""A step decoder predicts one word at a time, be it an LSTM, a Transformer or your own.

Shapes: B images, N sequences or hypotheses, T steps of the longest, S steps of all sequences end
to end, D features, K width, V vocabulary.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.inputs.batch import nothing
from phicap.nn.fast_cpu import round_up
from phicap.nn.tied_embedding import TiedEmbedding
from phicap.text.vocabulary import END
from phicap.utils.devices import on_device

BITS_PER_NAT = 1 / math.log(2)
IGNORED = -100  # `cross_entropy` skips a target with this value.
CPU_ROWS_PER_BLOCK = 512  # A whole batch's logits would not fit the processor's cache.
Sequences = Sequence[Sequence[int]]


def on_host(sequences: Iterable[Iterable[int]]) -> Tensor:
    """Returns the sequences end to end, in a tensor on the CPU.

    What decides a tensor's shape stays on the host, so that no GPU is waited for.
    """
    return torch.tensor(list(chain.from_iterable(sequences)), dtype=torch.long)


@dataclass(frozen=True)
class EncodedImages:
    """Holds what a decoder is conditioned on."""

    features: Tensor
    """Each row has its image's features (B, D)."""
    keys_values: Tensor = field(default_factory=nothing)
    """Attention reads these keys and values of each distinct image's patches."""
    index: Tensor = field(default_factory=nothing)
    """This gives each row's place among the distinct images (B), and is on the host."""
    is_real: Tensor | None = None
    """This says which keys are no padding, where the images have different numbers of them."""

    def __len__(self) -> int:
        return len(self.features)

    def rows(self) -> Tensor:
        """Returns the numbers of all rows, on the host if attention lays its steps out there."""
        return torch.arange(len(self), device="cpu" if len(self.index) else self.features.device)

    def images_of(self, rows: Tensor) -> Tensor:
        return on_device(self.index, rows.device)[rows]


@dataclass(frozen=True)
class DecoderState:
    """Holds a decoder's state during search, with a row for each hypothesis."""

    hidden: Tensor
    """The next word is predicted from these states (N, K)."""
    images: Tensor
    """This gives each hypothesis's row of `encoded` (N)."""
    encoded: EncodedImages
    memory: tuple[Tensor, ...] = ()
    """This holds whatever else a hypothesis carries, such as an LSTM's cell, each as (N, …)."""

    def select(self, rows: Tensor) -> Self:
        return replace(
            self,
            hidden=self.hidden[rows],
            images=self.images[rows],
            memory=tuple(part[rows] for part in self.memory),
        )


class StepDecoder(nn.Module, ABC):
    """A subclass makes the three layers below, and defines `forward`, `begin` and `step`."""

    embedding: nn.Embedding | TiedEmbedding
    output: nn.Linear
    dropout: nn.Module

    @abstractmethod
    def forward(self, encoded: EncodedImages, sequences: Sequences, images: Tensor, /) -> Tensor:
        """Returns the states (S, K) before each word and each end token, by teacher forcing.

        `images` (N) gives each sequence's row of `encoded`.
        """

    @abstractmethod
    def begin(self, encoded: EncodedImages, /) -> DecoderState:
        """Returns a state with a row for each image, ready for its first word."""

    @abstractmethod
    def step(self, state: DecoderState, inputs_NK: Tensor, /) -> DecoderState:
        """Returns the state after one more embedded word."""

    @property
    def embeddings(self) -> Tensor:
        return self.embedding.weight

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState:
        """Takes one step from each of `rows`, reading the row of `table` that `ids` gives it."""
        return self.step(state.select(rows), table[ids])

    def logits(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        """Returns the next word's logits (N, V). A positive `prior_weight` favours common words."""
        bias_V = self.output.bias * (1 + prior_weight)
        return functional.linear(hidden_NK, self.output.weight, bias_V)

    def with_dropout(self, hidden_SK: Tensor) -> Tensor:
        dropped_SK: Tensor = self.dropout(hidden_SK)
        return dropped_SK

    def log2_probs(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        """Returns the next word's distribution (N, V), which is Eq. 8."""
        return self.logits(hidden_NK, prior_weight).log_softmax(1).mul_(BITS_PER_NAT)

    def log2_loss(self, hidden_SK: Tensor, sequences: Sequences, smoothing: float = 0) -> Tensor:
        """Returns -Σ log₂ p of the words and end tokens. Only training smooths the labels."""
        added = round_up(len(hidden_SK), 32) - len(hidden_SK)
        hidden_SK = functional.pad(self.with_dropout(hidden_SK), (0, 0, 0, added))
        targets_S = functional.pad(self.targets(sequences), (0, added), value=IGNORED)
        rows = CPU_ROWS_PER_BLOCK if hidden_SK.is_cpu else len(hidden_SK)
        smoothing = smoothing if self.training else 0.0
        nats = [
            functional.cross_entropy(
                self.logits(hidden), targets, reduction="sum", label_smoothing=smoothing
            )
            for hidden, targets in zip(hidden_SK.split(rows), targets_S.split(rows), strict=True)
        ]
        return torch.stack(nats).sum() * BITS_PER_NAT

    def log2_likelihoods(self, hidden_SK: Tensor, sequences: Sequences) -> Tensor:
        """Returns the log₂ likelihood of each whole sequence (N), with its end token."""
        logits_SV = self.logits(self.with_dropout(hidden_SK))
        nats_S = functional.cross_entropy(logits_SV, self.targets(sequences), reduction="none")
        return self.sum_by_sequence(nats_S, sequences) * -BITS_PER_NAT

    def sum_by_sequence(self, values_S: Tensor, sequences: Sequence[Sized]) -> Tensor:
        """Returns the sum (N) of the values of each sequence's steps, with that of its end."""
        owners_S = self.ids([row] * (len(words) + 1) for row, words in enumerate(sequences))
        return values_S.new_zeros(len(sequences)).index_add(0, owners_S, values_S)

    @torch.no_grad()
    def start_at_prior(self, sequences: Sequences) -> None:
        """Starts the output at the words' frequencies, which spares it learning them."""
        counts = self.targets(sequences).bincount(minlength=self.output.out_features) + 1
        self.output.bias.copy_((counts / counts.sum()).log())

    def ids(self, sequences: Iterable[Iterable[int]]) -> Tensor:
        """Returns `sequences` end to end, on this decoder's device."""
        return self.moved(on_host(sequences))

    def moved(self, values: Tensor) -> Tensor:
        """Returns `values` on this decoder's device."""
        return on_device(values, self.output.weight.device)

    def targets(self, sequences: Sequences) -> Tensor:
        return self.ids((*sequence, END) for sequence in sequences)

    def shifted(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """Returns padded inputs (N, T), which start with the end token, and a mask of real ones."""
        longest = max(map(len, sequences))
        padded = self.ids((END, *words, *[END] * (longest - len(words))) for words in sequences)
        lengths_N1 = self.ids([map(len, sequences)])[:, None]
        is_real_NT = self.ids([range(longest + 1)]) <= lengths_N1
        return padded.view(len(sequences), -1), is_real_NT
