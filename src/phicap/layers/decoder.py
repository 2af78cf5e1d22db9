"""The LSTM decoder of equations 1 to 8. phi-LSTM has two, and the flat baseline one.

Shapes: B images, N sequences, S steps of all sequences end to end, D features, K width,
V vocabulary.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

from phicap.layers.dropout import Dropout
from phicap.layers.packed_lstm import run_lstm
from phicap.layers.word_loss import word_nats
from phicap.limits import MAX_WIDTH, MAX_WORDS
from phicap.settings import Probability, Settings
from phicap.text.vocabulary import END

BITS_PER_NAT = 1 / math.log(2)
Length = Annotated[int, Field(ge=1, le=MAX_WORDS)]
Rows = Sequence[int] | None


class DecoderSettings(Settings):
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)]
    dropout: Probability
    image_every_step: bool
    prior_bias: bool


class DecoderState(NamedTuple):
    hidden: Tensor
    cell: Tensor
    context: Tensor
    """What the image adds to each input: zero unless `image_every_step`."""

    def select(self, rows: Tensor) -> "DecoderState":
        return DecoderState(self.hidden[rows], self.cell[rows], self.context[rows])


class Decoder(nn.Module):
    def __init__(self, settings: DecoderSettings, vocabulary_size: int, feature_width: int) -> None:
        super().__init__()
        width = settings.width
        self.settings = settings
        self.image = nn.Linear(feature_width, width)
        self.context = nn.Linear(feature_width, width) if settings.image_every_step else None
        self.start = nn.Parameter(torch.randn(width))
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.lstm = nn.LSTM(width, width)
        self.output = nn.Linear(width, vocabulary_size)
        self.dropout = Dropout(settings.dropout)

    @torch.no_grad()
    def prepare(self, sequences: Iterable[Sequence[int]]) -> None:
        """Starts the output at the words' frequencies, which spares it learning them."""
        if self.settings.prior_bias:
            counts = self.targets(sequences).bincount(minlength=self.output.out_features) + 1
            self.output.bias.copy_((counts / counts.sum()).log())

    def ids(self, sequences: Iterable[Sequence[int]]) -> Tensor:
        """`sequences` end to end."""
        ids = list(chain.from_iterable(sequences))
        return torch.tensor(ids, dtype=torch.long, device=self.start.device)

    def targets(self, sequences: Iterable[Sequence[int]]) -> Tensor:
        """What the states from `read` should predict: each sequence, then its end token."""
        return self.ids((*sequence, END) for sequence in sequences)

    def read(
        self, features_BD: Tensor, inputs: Tensor, lengths: Sequence[int], images: Rows = None
    ) -> Tensor:
        """Teacher forcing over sequences of vectors, which `inputs` holds end to end.

        `images` gives each sequence's row of the features, where they are not one each.
        Returns hidden states (S, K), in the same order. A sequence of length L has L + 1:
        after the start token, and after each input.
        """
        count, device = len(lengths), inputs.device
        lengths_N = torch.tensor(lengths)
        rows_N = self.ids([range(count) if images is None else images])
        # Not `[rows_N]`, whose gradient is summed in an order that varies between runs.
        image_NK = self.image(features_BD).to(inputs.dtype).index_select(0, rows_N)
        context_NK = self._context(features_BD).to(inputs.dtype).index_select(0, rows_N)
        owners = torch.repeat_interleave(lengths_N).to(device)
        inputs = inputs + context_NK.index_select(0, owners)
        vectors = torch.cat([image_NK, self.start + context_NK, inputs])
        # Row n lists sequence n's places in `vectors`: its image, its start token, its inputs.
        places = torch.arange(2 * count).view(2, count).T
        input_starts = 2 * count + lengths_N.cumsum(0) - lengths_N
        places = torch.cat([places, input_starts[:, None] + torch.arange(max(lengths))], dim=1)
        packed = pack_padded_sequence(places, lengths_N + 2, batch_first=True, enforce_sorted=False)
        packed = packed.to(device)  # type: ignore[arg-type]  # Its annotation forgets devices.
        hidden = run_lstm(
            self.lstm, packed._replace(data=self.dropout(vectors).index_select(0, packed.data))
        )

        is_step = torch.arange(places.shape[1] - 1) <= lengths_N[:, None]
        wanted = places[:, 1:][is_step].to(device)
        return hidden.index_select(0, packed.data.argsort()[wanted])

    def read_words(
        self, features_BD: Tensor, sequences: Sequence[Sequence[int]], images: Rows = None
    ) -> Tensor:
        inputs = self.embedding(self.ids(sequences))
        return self.read(features_BD, inputs, [len(sequence) for sequence in sequences], images)

    def bits(self, hidden_SK: Tensor, targets_S: Tensor) -> Tensor:
        """-Σ log₂ p of the targets."""
        return word_nats(self.output, self.dropout(hidden_SK), targets_S) * BITS_PER_NAT

    def begin(self, features_ND: Tensor) -> DecoderState:
        """The state after the image and the start token."""
        context_NK = self._context(features_ND)
        zero = torch.zeros_like(context_NK)
        state = self.step(DecoderState(zero, zero, zero), self.image(features_ND))
        return self.step(state._replace(context=context_NK), self.start)

    def step(self, state: DecoderState, inputs_NK: Tensor) -> DecoderState:
        lstm_state = (state.hidden[None], state.cell[None])
        _, (hidden, cell) = self.lstm((inputs_NK + state.context)[None], lstm_state)
        return DecoderState(hidden[0], cell[0], state.context)

    def log2_probs(self, state: DecoderState, prior_weight: float = 0) -> Tensor:
        """The next word's distribution (N, V).

        `prior_weight` tilts it towards common words, by the bias that `prepare` has set.
        """
        bias_V = self.output.bias * (1 + prior_weight)
        logits_NV = functional.linear(state.hidden, self.output.weight, bias_V)
        return functional.log_softmax(logits_NV, dim=1).mul_(BITS_PER_NAT)

    def _context(self, features_ND: Tensor) -> Tensor:
        if self.context is None:
            return features_ND.new_zeros(len(features_ND), self.settings.width)
        context_NK: Tensor = self.context(features_ND)
        return context_NK
