"""A model standardises its inputs by the mean and deviation of the training inputs."""

import math

import torch
from torch import Tensor

from phicap.inputs.batch import Column

ROWS_PER_PASS = 1024
MOST_ROWS = 150_000  # More would change nothing but the time.
IMAGES_SAMPLED = 256


def feature_statistics(features: Column[Tensor]) -> tuple[Tensor, Tensor]:
    total, squares = torch.zeros(2, features.matrix.shape[1], dtype=torch.float64)
    rows = range(0, len(features), math.ceil(len(features) / MOST_ROWS))
    for start in range(0, len(rows), ROWS_PER_PASS):
        block = features[rows[start : start + ROWS_PER_PASS]].double()
        total += block.sum(0)
        squares += block.square().sum(0)
    mean = total / len(rows)
    variance = (squares / len(rows) - mean.square()).clamp(min=0)
    return mean.float(), variance.sqrt().float()


def channel_statistics(column: Column[Tensor], dim: int) -> tuple[Tensor, Tensor]:
    """Returns the mean and deviation of each channel along `dim`, over a sample of images."""
    sample = column[range(0, len(column), 1 + len(column) // IMAGES_SAMPLED)]
    std, mean = torch.std_mean(sample.movedim(dim, -1).flatten(0, -2), dim=0, correction=0)
    return mean, std
