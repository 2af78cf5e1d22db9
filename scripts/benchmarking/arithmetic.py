"""The operations that a job's matrix products need, and the rate of one large product.

Padding, softmax, gates and the optimiser count for nothing, and nor does what search can share.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from phicap.layers import decoder
from phicap.layers.decoder import Decoder
from phicap.models.phi_lstm.candidates import phrases_of
from phicap.models.phi_lstm.model import PhiLSTM
from phicap.products import linear

SIDE = 2048


def of_training(model: Any, captions: Sequence[Any]) -> int:
    if not isinstance(model, PhiLSTM):
        return _of_decoder(model.decoder, len(captions), captions)
    return _of_decoder(model.sentence_decoder, len(captions), captions) + _of_decoder(
        model.phrase_decoder, len(captions), phrases_of(captions)[0]
    )


def _of_decoder(layers: Decoder, images: int, sequences: Sequence[Sequence[Any]]) -> int:
    """A product is made forwards, for its weight's gradient and, but for features, its input's."""
    gates, words = layers.lstm.get_parameter("weight_hh_l0").numel(), layers.output.weight.numel()
    predictions = sum(len(sequence) + 1 for sequence in sequences)
    steps = predictions * (2 * gates + words) + len(sequences) * gates
    projections = images * layers.image.weight.numel() * (2 if layers.context else 1)
    return 2 * (3 * steps + 2 * projections)


@contextmanager
def of_search() -> Iterator[list[int]]:
    """Yields a list that gets the operations of each of the decoders' products."""
    counts = []

    def counted(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        counts.append(2 * len(inputs) * weight.numel())
        return linear(inputs, weight, bias)

    with patch.object(decoder, "linear", counted):
        yield counts


@torch.no_grad()
def product_rate(precision: str) -> float:
    """Operations a second, by the quicker of torch's own kernel and the one that phicap uses."""
    square, best = torch.randn(SIDE, SIDE).to(getattr(torch, precision)), float("inf")
    for product in (functional.linear, linear):
        product(square, square)
        started = time.perf_counter()
        for _ in range(10):
            product(square, square)
        best = min(best, time.perf_counter() - started)
    return 10 * 2 * SIDE**3 / best
