"""The LSTM decoder of equations 1 to 8. phi-LSTM has two, and the flat baseline one.

Shapes: B images, N sequences, S steps of all sequences end to end, D features, K width,
G = 4K gates, V vocabulary.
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
from phicap.layers.packed_lstm import into_gates, quick_tanh, run_lstm
from phicap.layers.word_loss import word_nats
from phicap.limits import MAX_WIDTH, MAX_WORDS
from phicap.products import linear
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
    images: Tensor
    offsets_BG: Tensor
    """What each image adds to the gates' sums, with their bias."""

    def select(self, rows: Tensor | slice) -> "DecoderState":
        return DecoderState(self.hidden[rows], self.cell[rows], self.images[rows], self.offsets_BG)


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

    @torch.no_grad()
    def begin(self, features_ND: Tensor) -> DecoderState:
        """The state after the image and the start token."""
        w_input, _, b_input, b_hidden = self.lstm.parameters()
        image_NK, bias_G = self.image(features_ND), b_input + b_hidden
        hidden, cell = _cell(linear(image_NK, w_input, bias_G), 0 * image_NK)
        images = torch.arange(len(hidden), device=hidden.device)
        offsets_BG = linear(self._context(features_ND), w_input, bias_G)
        return self.step(DecoderState(hidden, cell, images, offsets_BG), self.start[None])

    @torch.no_grad()
    def step(self, state: DecoderState, inputs_NK: Tensor) -> DecoderState:
        sums_NG = self._recurrent_sums(state).add_(self._input_sums(inputs_NK))
        return DecoderState(*_cell(sums_NG, state.cell), state.images, state.offsets_BG)

    @torch.no_grad()
    def branch(self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor) -> DecoderState:
        """A `step` from each of `rows`, on its row of `table`.

        Beams share parents and words, and each is multiplied once. A GPU would wait to find them.
        """
        if rows.device.type != "cpu":
            return self.step(state.select(rows), table[ids])
        parents, of_parent = rows.unique(return_inverse=True)
        distinct, of_input = ids.unique(return_inverse=True)
        sums_NG = self._recurrent_sums(state.select(parents)).index_select(0, of_parent)
        sums_NG += self._input_sums(table[distinct]).index_select(0, of_input)
        hidden, cell = _cell(sums_NG, state.cell.index_select(0, rows))
        return DecoderState(hidden, cell, state.images[rows], state.offsets_BG)

    def log2_probs(self, state: DecoderState, prior_weight: float = 0) -> Tensor:
        """The next word's distribution (N, V).

        `prior_weight` tilts it towards common words, by the bias that `prepare` has set.
        """
        bias_V = self.output.bias * (1 + prior_weight)
        logits_NV = linear(state.hidden, self.output.weight, bias_V)
        return functional.log_softmax(logits_NV, dim=1).mul_(BITS_PER_NAT)

    def _input_sums(self, inputs_NK: Tensor) -> Tensor:
        return linear(inputs_NK, self.lstm.get_parameter("weight_ih_l0"))

    def _recurrent_sums(self, state: DecoderState) -> Tensor:
        offsets_NG = state.offsets_BG.index_select(0, state.images)
        return offsets_NG.add_(linear(state.hidden, self.lstm.get_parameter("weight_hh_l0")))

    def _context(self, features_ND: Tensor) -> Tensor:
        if self.context is None:
            return features_ND.new_zeros(len(features_ND), self.settings.width)
        context_NK: Tensor = self.context(features_ND)
        return context_NK


def _cell(sums_NG: Tensor, cell_NK: Tensor) -> tuple[Tensor, Tensor]:
    """Equations 2 to 7: the next hidden state and cell."""
    enter, forget, new, output = into_gates(sums_NG)
    cell_NK = (forget * cell_NK).addcmul_(enter, new)
    return quick_tanh(cell_NK).mul_(output), cell_NK
