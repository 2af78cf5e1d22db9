"""This is the LSTM decoder of phi-LSTM's Eq. 1 to 7. phi-LSTM has two, and the flat baseline one.

Shapes: B images, N sequences, T steps of the longest, S steps of all sequences end to end,
D features, K width, G = 4K gates.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from phicap.nn import fast_cpu
from phicap.nn.attention import Attention
from phicap.nn.step_decoder import DecoderState, EncodedImages, Sequences, StepDecoder, on_host
from phicap.nn.tied_embedding import TiedEmbedding
from phicap.utils.devices import on_device
from phicap.utils.settings import Probability, Settings, Width


class LSTMSettings(Settings):
    width: Width
    dropout: Probability
    image_every_step: bool
    prior_bias: bool


class LSTMDecoder(StepDecoder):
    def __init__(
        self,
        settings: LSTMSettings,
        vocabulary_size: int,
        feature_width: int,
        attention: bool = False,
        tied: bool = False,
    ) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.image = nn.Linear(feature_width, width)  # This holds Wi and bi of Eq. 1.
        self.context = nn.Linear(feature_width, width) if settings.image_every_step else None
        self.start = nn.Parameter(torch.randn(width))  # This is the paper's xs.
        self.embedding = nn.Embedding(vocabulary_size, width)  # This is the paper's We.
        self.lstm = nn.LSTM(width, width)  # This holds W, U and b of Eq. 2 to 5.
        self.output = nn.Linear(width, vocabulary_size)  # This feeds Eq. 8's softmax.
        if tied:
            self.embedding = TiedEmbedding(self.output)
        self.dropout = fast_cpu.Dropout(settings.dropout)
        self.attention = Attention(width) if attention else None

    def prepare(self, sequences: Sequences) -> None:
        if self.settings.prior_bias:
            self.start_at_prior(sequences)

    def forward(self, encoded: EncodedImages, sequences: Sequences, images: Tensor) -> Tensor:
        words_SK = self.embedding(self.ids(sequences))
        return self.read(encoded, words_SK, list(map(len, sequences)), images)

    def read(
        self, encoded: EncodedImages, inputs_SK: Tensor, lengths: Sequence[int], images: Tensor
    ) -> Tensor:
        """Does what `forward` does, on vectors in place of words. L vectors give L + 1 states."""
        image_BK, context_BK = self._project(encoded)
        images_N = self.moved(images)
        # Plain indexing would sum the gradient in an order that varies between runs.
        image_NK = image_BK.to(inputs_SK.dtype).index_select(0, images_N)
        context_NK = context_BK.to(inputs_SK.dtype).index_select(0, images_N)
        # As in Eq. 1, the image is read at t = -1, the start token at 0, and then the words.
        t = on_host(range(-1, length + 1) for length in lengths)
        owners = (t == -1).cumsum(0) - 1

        def where(mask_S: Tensor) -> Tensor:
            return self.moved(mask_S.nonzero()[:, 0])

        x = inputs_SK.new_empty(len(t), self.settings.width)  # Eq. 1
        x[where(t == -1)] = image_NK
        x[where(t == 0)] = self.start + context_NK
        x[where(t >= 1)] = inputs_SK + context_NK.index_select(0, self.moved(owners[t >= 1]))

        h = unroll(self.lstm, self.dropout(x), [length + 2 for length in lengths])  # Eq. 2 to 7
        rows_S = images[on_device(owners[t >= 0], images.device)]
        return self.attended(h.index_select(0, where(t >= 0)), encoded, rows_S)

    def begin(self, encoded: EncodedImages) -> DecoderState:
        image_BK, context_BK = self._project(encoded)
        w, _, b_input, b_hidden = self.lstm.parameters()
        h, c = lstm_cell(functional.linear(image_BK, w, b_input + b_hidden), 0 * image_BK)
        # After the first step, an image adds the same sums to the gates at every step.
        gate_sums = replace(encoded, features=functional.linear(context_BK, w, b_input + b_hidden))
        state = DecoderState(h, self.ids([range(len(h))]), gate_sums, memory=(h, c))
        return self.step(state, self.start.expand_as(h))

    def step(self, state: DecoderState, inputs_NK: Tensor) -> DecoderState:
        rows = torch.arange(len(inputs_NK), device=inputs_NK.device)
        return self.advance(state, rows, inputs_NK, rows)

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState:
        """Hypotheses share their parents and words, so each of those is multiplied only once."""
        h, c = state.memory
        w, u, _, _ = self.lstm.parameters()
        encoded = state.encoded
        parents, parent_places = rows.unique(return_inverse=True)
        words, word_places = ids.unique(return_inverse=True)
        recurrent = torch.addmm(encoded.features[state.images[parents]], h[parents], u.T)
        sums_NG = recurrent.index_select(0, parent_places)
        sums_NG += (table[words] @ w.T).index_select(0, word_places)
        h, c = lstm_cell(sums_NG, c.index_select(0, rows))
        images = state.images[rows]
        return DecoderState(self.attended(h, encoded, images), images, encoded, memory=(h, c))

    def _project(self, encoded: EncodedImages) -> tuple[Tensor, Tensor]:
        """Returns the image as the first input, and what it adds to every later input.

        The paper adds nothing to later inputs, so that part is 0 without `image_every_step`.
        """
        image_BK = self.image(encoded.features)
        context_BK = self.context(encoded.features) if self.context else 0 * image_BK.detach()
        return image_BK, context_BK

    def attended(self, h: Tensor, encoded: EncodedImages, images: Tensor) -> Tensor:
        """Returns the states from which words are predicted, given the LSTM's."""
        if not self.attention:
            return h
        distinct = encoded.images_of(images)
        attended: Tensor = self.attention(h, encoded.keys_values, distinct, encoded.is_real)
        return attended


def lstm_cell(sums_NG: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Returns h and c after one step of `nn.LSTM`, given Wx + Uh + b of all four gates."""
    i, f, u, o = sums_NG.chunk(4, dim=1)
    i, f, o, u = i.sigmoid(), f.sigmoid(), o.sigmoid(), u.tanh()  # Eq. 2 to 5
    c = torch.addcmul(f * c, i, u)  # Eq. 6
    return o * c.tanh(), c  # Eq. 7


def unroll(lstm: nn.LSTM, inputs_SK: Tensor, lengths: Sequence[int]) -> Tensor:
    """Returns the hidden state after each input, for sequences that lie end to end."""
    lengths_N = torch.tensor(lengths)
    rows_NT = (lengths_N.cumsum(0) - lengths_N)[:, None] + torch.arange(max(lengths))
    packed = pack_padded_sequence(rows_NT, lengths_N, batch_first=True, enforce_sorted=False)
    rows_S = on_device(packed.data, inputs_SK.device)
    inputs = PackedSequence(inputs_SK.index_select(0, rows_S), packed.batch_sizes)
    if fast_cpu.applies(inputs_SK):
        hidden_SK = fast_cpu.lstm(lstm, inputs)
    else:
        # Autocast may give cuDNN's LSTM float16 even when asked for bfloat16, and that overflows.
        with torch.autocast(inputs_SK.device.type, enabled=False):
            hidden_SK = lstm(inputs.to(next(lstm.parameters()).dtype))[0].data
    return hidden_SK.to(inputs_SK.dtype).index_select(0, rows_S.argsort())
