"""One vector for each whole image, from the cache or from a user's file."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from phicap.vision.rows import Rows

ROWS_PER_PASS = 1024


class Features(Rows):
    def __getitem__(self, images: Sequence[int]) -> Tensor:
        return self.vectors(images)

    def vectors(self, images: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.asarray(self.read(images), np.float32))

    def mean_and_std(self) -> tuple[Tensor, Tensor]:
        total, squares = torch.zeros(2, self.matrix.shape[1], dtype=torch.float64)
        for start in range(0, len(self), ROWS_PER_PASS):
            block = self.vectors(range(len(self))[start : start + ROWS_PER_PASS]).double()
            total += block.sum(0)
            squares += block.square().sum(0)
        mean = total / len(self)
        return mean.float(), (squares / len(self) - mean.square()).clamp(min=0).sqrt().float()
