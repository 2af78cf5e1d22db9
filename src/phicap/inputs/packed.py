"""Stores a table of embeddings in under one byte a number, so that it can ship with phicap.

Shapes: N rows, D features.
"""

import zlib
from collections.abc import Mapping

import torch
from torch import Tensor


def packed(table_ND: Tensor) -> dict[str, Tensor]:
    """Rounds each column to 255 levels around its mean, and compresses them."""
    mean_D = table_ND.mean(0)
    centred_ND = table_ND - mean_D
    steps_D = centred_ND.abs().amax(0).clamp(min=1e-9) / 127
    levels_ND = (centred_ND / steps_D).round().to(torch.int8)
    compressed = bytearray(zlib.compress(levels_ND.numpy().tobytes()))
    levels = torch.frombuffer(compressed, dtype=torch.uint8)
    return {"levels": levels, "steps": steps_D, "mean": mean_D}


def unpacked(stored: Mapping[str, Tensor]) -> Tensor:
    content = bytearray(zlib.decompress(stored["levels"].numpy().tobytes()))
    levels_ND = torch.frombuffer(content, dtype=torch.int8).view(-1, len(stored["mean"]))
    return levels_ND * stored["steps"] + stored["mean"]
