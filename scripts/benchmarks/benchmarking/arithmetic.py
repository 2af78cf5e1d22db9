"""The operations that a job's matrix products need, and the rate of one large product.

Padding, softmax, gates and the optimiser count for nothing, and nor does what search can share.
"""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from phicap.models.phi_lstm.model import PhiLSTM, phrases_of
from phicap.nn.lstm_decoder import LSTMDecoder

SIDE = 2048


def of_training(model: Any, captions: Sequence[Any]) -> int:
    if not isinstance(model, PhiLSTM):
        return _of_decoder(model.decoder, len(captions), captions)
    return _of_decoder(model.sentence_decoder, len(captions), captions) + _of_decoder(
        model.phrase_decoder, len(captions), phrases_of(captions)[0]
    )


def _of_decoder(layers: LSTMDecoder, images: int, sequences: Sequence[Sequence[Any]]) -> int:
    """A product is made forwards, for its weight's gradient and, but for features, its input's."""
    gates, words = layers.lstm.get_parameter("weight_hh_l0").numel(), layers.output.weight.numel()
    predictions = sum(len(sequence) + 1 for sequence in sequences)
    steps = predictions * (2 * gates + words) + len(sequences) * gates
    projections = images * layers.image.weight.numel() * (2 if layers.context else 1)
    return 2 * (3 * steps + 2 * projections)


@torch.no_grad()
def product_rate(precision: str) -> float:
    """Operations a second."""
    square = torch.randn(SIDE, SIDE).to(getattr(torch, precision))
    functional.linear(square, square)
    started = time.perf_counter()
    for _ in range(10):
        functional.linear(square, square)
    return 10 * 2 * SIDE**3 / (time.perf_counter() - started)
