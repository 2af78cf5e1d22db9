"""The LSTM decoder of equations 1 to 8. phi-LSTM has two, and the flat baseline one.

Shapes: B images, N sequences, S steps of all sequences end to end, D features, K width,
G = 4K gates, V vocabulary.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from phicap.layers.attention import Attention
from phicap.layers.dropout import Dropout
from phicap.layers.packed_lstm import into_gates, quick_tanh, run_lstm
from phicap.layers.tied_embedding import TiedEmbedding
from phicap.layers.writer import BITS_PER_NAT as BITS_PER_NAT
from phicap.layers.writer import Seen, Writer
from phicap.limits import MAX_WIDTH, MAX_WORDS
from phicap.products import linear
from phicap.settings import Probability, Settings
from phicap.vision.views import View

Length = Annotated[int, Field(ge=1, le=MAX_WORDS)]
Rows = Sequence[int] | None


class DecoderSettings(Settings):
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)]
    dropout: Probability
    image_every_step: bool
    prior_bias: bool


class DecoderState(NamedTuple):
    hidden: Tensor
    """With what attention has added to `recurrent`, the LSTM's own."""
    recurrent: Tensor
    cell: Tensor
    images: Tensor
    offsets_BG: Tensor
    """What each image adds to the gates' sums, with their bias."""
    seen: Seen

    def select(self, rows: Tensor | slice) -> "DecoderState":
        recurrent = self.recurrent[rows]
        hidden = recurrent if self.hidden is self.recurrent else self.hidden[rows]
        return DecoderState(hidden, recurrent, self.cell[rows], self.images[rows], *self[4:])


class Decoder(Writer):
    """With attention it takes a `View` of keys and values, and otherwise features (B, D)."""

    def __init__(
        self,
        settings: DecoderSettings,
        vocabulary_size: int,
        feature_width: int,
        attention: bool = False,
        tied: bool = False,
    ) -> None:
        super().__init__()
        width = settings.width
        self.settings = settings
        self.image = nn.Linear(feature_width, width)
        self.context = nn.Linear(feature_width, width) if settings.image_every_step else None
        self.start = nn.Parameter(torch.randn(width))
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.lstm = nn.LSTM(width, width)
        self.output = nn.Linear(width, vocabulary_size)
        if tied:
            self.embedding = TiedEmbedding(self.output)
        self.dropout = Dropout(settings.dropout)
        self.attention = Attention(width) if attention else None

    def prepare(self, sequences: Iterable[Sequence[int]]) -> None:
        if self.settings.prior_bias:
            self.start_at_prior(sequences)

    def read(
        self, seen: Seen, inputs: Tensor, lengths: Sequence[int], images: Rows = None
    ) -> Tensor:
        """Teacher forcing over sequences of vectors, which `inputs` holds end to end.

        `images` gives each sequence's place in `seen`, where they are not one each.
        Returns hidden states (S, K), in the same order. A sequence of length L has L + 1:
        after the start token, and after each input.
        """
        hidden_SK = self._recur(_features(seen), inputs, lengths, images)
        if self.attention:
            rows_N = seen.rows_B if images is None else seen.rows_B[list(images)]
            rows_S = rows_N.repeat_interleave(rows_N.new_tensor(lengths) + 1)
            hidden_SK = self.attention(hidden_SK, seen.patches, rows_S)
        return hidden_SK

    def read_words(
        self, seen: Seen, sequences: Sequence[Sequence[int]], images: Rows = None
    ) -> Tensor:
        inputs = self.embedding(self.ids(sequences))
        return self.read(seen, inputs, [len(sequence) for sequence in sequences], images)

    def _recur(
        self, features_BD: Tensor, inputs: Tensor, lengths: Sequence[int], images: Rows
    ) -> Tensor:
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

    @torch.no_grad()
    def begin(self, seen: Seen) -> DecoderState:
        """The state after the image and the start token."""
        (w_input, _, b_input, b_hidden), features_ND = self.lstm.parameters(), _features(seen)
        image_NK, bias_G = self.image(features_ND), b_input + b_hidden
        hidden, cell = _cell(linear(image_NK, w_input, bias_G), 0 * image_NK)
        images = torch.arange(len(hidden), device=hidden.device)
        offsets_BG = linear(self._context(features_ND), w_input, bias_G)
        state = DecoderState(hidden, hidden, cell, images, offsets_BG, seen)
        return self.step(state, self.start[None])

    @torch.no_grad()
    def step(self, state: DecoderState, inputs_NK: Tensor) -> DecoderState:
        sums_NG = self._recurrent_sums(state).add_(self._input_sums(inputs_NK))
        return self._after(state, sums_NG, state.cell, state.images)

    @torch.no_grad()
    def branch(self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor) -> DecoderState:
        """Beams share parents and words, so each is multiplied once. A GPU would wait for that."""
        if rows.device.type != "cpu":
            return self.step(state.select(rows), table[ids])
        parents, of_parent = rows.unique(return_inverse=True)
        distinct, of_input = ids.unique(return_inverse=True)
        sums_NG = self._recurrent_sums(state.select(parents)).index_select(0, of_parent)
        sums_NG += self._input_sums(table[distinct]).index_select(0, of_input)
        return self._after(state, sums_NG, state.cell.index_select(0, rows), state.images[rows])

    def _after(
        self, state: DecoderState, sums_NG: Tensor, cell_NK: Tensor, images_N: Tensor
    ) -> DecoderState:
        recurrent, cell_NK = _cell(sums_NG, cell_NK)
        hidden, seen = recurrent, state.seen
        if self.attention:
            hidden = self.attention(recurrent, seen.patches, seen.rows_B[images_N])
        return DecoderState(hidden, recurrent, cell_NK, images_N, state.offsets_BG, seen)

    def _input_sums(self, inputs_NK: Tensor) -> Tensor:
        return linear(inputs_NK, self.lstm.get_parameter("weight_ih_l0"))

    def _recurrent_sums(self, state: DecoderState) -> Tensor:
        offsets_NG = state.offsets_BG.index_select(0, state.images)
        return offsets_NG.add_(linear(state.recurrent, self.lstm.get_parameter("weight_hh_l0")))

    def _context(self, features_ND: Tensor) -> Tensor:
        if self.context is None:
            return features_ND.new_zeros(len(features_ND), self.settings.width)
        context_NK: Tensor = self.context(features_ND)
        return context_NK


def _features(seen: Tensor | View) -> Tensor:
    return seen.features_BD if isinstance(seen, View) else seen


def _cell(sums_NG: Tensor, cell_NK: Tensor) -> tuple[Tensor, Tensor]:
    """Equations 2 to 7: the next hidden state and cell."""
    enter, forget, new, output = into_gates(sums_NG)
    cell_NK = (forget * cell_NK).addcmul_(enter, new)
    return quick_tanh(cell_NK).mul_(output), cell_NK
