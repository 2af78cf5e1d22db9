"""What a model is given for each image of a split: one row of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Rows:
    """Image `i` has `matrix[rows[i]]`. Only the rows that are asked for are read."""

    matrix: NDArray[Any]
    rows: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, images: Sequence[int]) -> Any:
        """A batch, in the form that the model takes."""
        return list(self.read(images))

    def read(self, images: Sequence[int]) -> NDArray[Any]:
        return np.asarray(self.matrix[self.rows[list(images)]])

    def shuffled(self, seed: int) -> Self:
        """A control: each image gets another's row, which leaves only the language prior."""
        order = np.random.default_rng(seed).permutation(len(self))
        rows = np.empty_like(self.rows)
        rows[order] = self.rows[np.roll(order, 1)]
        return replace(self, rows=rows)
