"""Comparing pictures from their files, where an identity is too coarse to tell them apart.

Two screenshots with one layout have much the same identity, whatever their text says.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phicap.data.images import open_image, stored_frame

View = NDArray[np.uint8]
"""A picture's brightness and colour over a square grid, as one vector."""

PIXELS_PER_CELL = 2
"""A cell is at least this wide on average, which evens out the noise of JPEG."""
LARGEST_SIDE = 512
COLOUR_DAMPING = 4
"""Differences of colour count this many times less, because JPEG keeps colours only roughly."""
PROBES = 256
VIEWS_SAMPLED = 32
VIEWS_KEPT = 64


def originals(paths: Sequence[Path], most_gap: int) -> list[int]:
    """Returns, for each file, the place of the file that it is a copy of, or else its own place.

    A file is compared only with those that are at least as large, and as finely as its own size
    allows. A small copy that fits two distinct pictures therefore never joins them. `most_gap` is
    how far any value of a view may differ between two copies, in levels of 255.
    """
    sides = list(map(_side, paths))
    found = list(range(len(paths)))
    distinct: list[int] = []
    for side in sorted(set(sides), reverse=True):
        new = [at for at, own in enumerate(sides) if own == side]
        if len(distinct) + len(new) == 1:
            distinct = new
            continue
        index = _Index(paths, [*distinct, *new], side, most_gap)
        for at in distinct:
            index.add(at)
        for at in new:
            found[at] = index.original_of(at)
            if found[at] == at:
                index.add(at)
        distinct = index.places
    return found


class _Index:
    """Distinct pictures, among which a copy's original is found without opening each of them.

    It keeps a few probes of each picture, from the cells in which the pictures tend to differ.
    """

    def __init__(
        self, paths: Sequence[Path], expected: list[int], side: int, most_gap: int
    ) -> None:
        """`expected` are the places in `paths` of all the files that may be added."""
        self.places: list[int] = []
        self._paths = paths
        self._most_gap = most_gap
        self._read: Callable[[Path], View] = lru_cache(VIEWS_KEPT)(partial(_view, side=side))
        sample = np.stack([self._view(at) for at in _spread(np.array(expected), VIEWS_SAMPLED)])
        self._cells = _spread(np.flatnonzero(np.ptp(sample, axis=0) > most_gap), PROBES)
        self._probes = np.zeros((len(expected), len(self._cells)), np.uint8)

    def add(self, at: int) -> None:
        self._probes[len(self.places)] = self._view(at)[self._cells]
        self.places.append(at)

    def original_of(self, at: int) -> int:
        """Returns the place of the picture that the file at `at` is a copy of, or else `at`."""
        view = self._view(at)
        gaps = _gap(self._probes[: len(self.places)], view[self._cells])
        near = np.flatnonzero(gaps <= self._most_gap)
        for row in map(int, near[np.argsort(gaps[near], kind="stable")]):
            if _gap(self._view(self.places[row]), view) <= self._most_gap:
                return self.places[row]
        return at

    def _view(self, at: int) -> View:
        return self._read(self._paths[at])


def _side(path: Path) -> int:
    """Returns the side of the finest grid that suits a file. It is a power of two."""
    (width, height), _ = stored_frame(path)
    cells = max(1, math.isqrt(width * height) // PIXELS_PER_CELL)
    return min(LARGEST_SIDE, 1 << (cells.bit_length() - 1))


def _view(path: Path, side: int) -> View:
    grid = open_image(path).resize((side, side), Image.Resampling.BILINEAR)
    values = np.array(grid.convert("YCbCr"))
    values[..., 1:] //= COLOUR_DAMPING
    return values.ravel()


def _gap(first: View, second: View) -> View:
    """Returns the largest difference along the last axis."""
    gaps = np.maximum(first, second) - np.minimum(first, second)
    return np.asarray(gaps.max(axis=-1, initial=0))


def _spread(values: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Returns at most `most` of the values, at even steps."""
    return values[:: max(1, math.ceil(len(values) / most))]
