"""These summarizers turn an image's region vectors into its summary ρ (section 3.2 and Table 2).

A summarizer takes a table of vectors (N, K), each image's rows of it in order, and the boxes of
those rows, end to end. No image is without a row. It gives the summaries (B, K).
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.nn.lstm_decoder import unroll
from phicap.nn.step_decoder import Sequences, on_host
from phicap.text.caption import Box
from phicap.utils.devices import on_device

GRID = 6
CONVOLUTIONS = 4


class Recurrent(nn.Module):
    """Summarizes by an LSTM's last hidden state or, for two directions, by the sum of both."""

    def __init__(self, width: int, directions: int) -> None:
        super().__init__()
        self.lstms = [nn.LSTM(width, width) for _ in range(directions)]
        for name, lstm in zip(("forwards", "backwards"), self.lstms, strict=False):
            self.add_module(name, lstm)
            # With the forget gate open at first, the early phrases reach the summary.
            nn.init.ones_(lstm.get_parameter("bias_hh_l0")[width : 2 * width])

    def forward(self, table_NK: Tensor, sequences: Sequences, boxes: Sequence[Box] = ()) -> Tensor:
        states = []
        for lstm, direction in zip(self.lstms, (1, -1), strict=False):
            ordered = [rows[::direction] for rows in sequences]
            states.append(last_states(lstm, table_NK, ordered))
        return torch.stack(states).sum(dim=0)


class Mean(nn.Module):
    def forward(self, table_NK: Tensor, sequences: Sequences, boxes: Sequence[Box] = ()) -> Tensor:
        lengths_B = torch.tensor(list(map(len, sequences)))
        starts_B = on_device(lengths_B.cumsum(0) - lengths_B, table_NK.device)
        rows_S = on_device(on_host(sequences), table_NK.device)
        return functional.embedding_bag(rows_S, table_NK, starts_B, mode="mean")


class Conv(nn.Module):
    """Each cell of a grid holds the mean of the vectors whose boxes cover it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers = (
            (nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
            for _ in range(CONVOLUTIONS)
        )
        self.layers = nn.Sequential(*chain.from_iterable(layers))

    def forward(self, table_NK: Tensor, sequences: Sequences, boxes: Sequence[Box]) -> Tensor:
        edges_S41 = GRID * on_device(boxes, table_NK.device)[:, :, None]
        before = (edges_S41 - torch.arange(GRID, device=table_NK.device)).clamp(0, 1)
        across, down = (before[:, 2:] - before[:, :2]).unbind(dim=1)
        shares = (down[:, :, None] * across[:, None]).flatten(1).to(table_NK.dtype)
        grid_BKHW = _weighted_means(table_NK, sequences, shares).mT.unflatten(2, (GRID, GRID))
        summaries_BK: Tensor = self.layers(grid_BKHW).amax(dim=(2, 3))
        return summaries_BK


def standardised(vectors: Tensor) -> Tensor:
    """Brings each vector to mean 0 and deviation 1."""
    return functional.layer_norm(vectors, vectors.shape[-1:])


def last_states(lstm: nn.LSTM, table_NK: Tensor, sequences: Sequences) -> Tensor:
    lengths = [len(rows) for rows in sequences]
    rows_S = on_device(on_host(sequences), table_NK.device)
    hidden_SK = unroll(lstm, table_NK.index_select(0, rows_S), lengths)
    return hidden_SK.index_select(0, on_device(lengths, rows_S.device).cumsum(0) - 1)


def _weighted_means(table_NK: Tensor, sequences: Sequences, weights_SG: Tensor) -> Tensor:
    """Returns weighted means (B, G, K). Weights that sum to less than 1 are not scaled up."""
    lengths = [len(rows) for rows in sequences]
    rows_S = on_device(on_host(sequences), table_NK.device)
    vectors_SK = table_NK.index_select(0, rows_S)
    vectors = nn.utils.rnn.pad_sequence(list(vectors_SK.split(lengths)), batch_first=True)
    weights = nn.utils.rnn.pad_sequence(list(weights_SG.split(lengths)), batch_first=True)
    return weights.mT @ vectors / weights.sum(dim=1).clamp(min=1)[..., None]


SUMMARIZERS: dict[str, Callable[[int], nn.Module]] = {
    "bilstm": partial(Recurrent, directions=2),
    "lstm": partial(Recurrent, directions=1),
    "mean": lambda _: Mean(),
    "conv": Conv,
}
