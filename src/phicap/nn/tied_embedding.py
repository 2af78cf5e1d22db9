"""Tied word embeddings are the output layer's rows (Press and Wolf, 2017)."""

from torch import Tensor, nn
from torch.nn import functional

SCALE = 8
"""The output layer's rows are far smaller than an LSTM's other inputs."""


class TiedEmbedding(nn.Module):
    def __init__(self, output: nn.Linear) -> None:
        super().__init__()
        self._output = (output,)  # In a tuple it is no submodule, and so is stored only once.

    @property
    def weight(self) -> Tensor:
        return SCALE * self._output[0].weight

    def forward(self, ids: Tensor) -> Tensor:
        return SCALE * functional.embedding(ids, self._output[0].weight)
