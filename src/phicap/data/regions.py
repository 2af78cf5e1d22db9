"""Phrases with a place in their image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phicap.text.caption import Box
from phicap.text.tokens import tokenize


class Region(NamedTuple):
    text: str
    box: Box
    """In fractions of the upright image's width and height."""
    confidence: float = 1.0
    code: NDArray[np.float16] | None = None
    """The dense captioner's vector for it, from which the phrase was written."""


@dataclass(frozen=True, slots=True)
class BoxedImage:
    path: Path
    regions: list[Region]
    benchmark_ids: frozenset[str] = frozenset()
    """What other data sets know the photo by, such as `coco:391895` and `flickr:65567`."""


def coverage(regions: Sequence[Region]) -> float:
    """The share of the image that lies in some box."""
    boxes = np.array([region.box for region in regions]).reshape(-1, 4)
    xs, ys = np.unique(boxes[:, ::2]), np.unique(boxes[:, 1::2])
    across = (boxes[:, [0]] <= xs[:-1]) & (xs[1:] <= boxes[:, [2]])
    down = (boxes[:, [1]] <= ys[:-1]) & (ys[1:] <= boxes[:, [3]])
    return float(np.diff(xs) @ (across.T @ down) @ np.diff(ys))


class RegionMaker:
    """Makes regions from a file's boxes, and counts those that it has to drop."""

    def __init__(self) -> None:
        self.dropped = 0

    def __call__(
        self, text: str, box: Box, size: tuple[float, float], confidence: float = 1.0
    ) -> list[Region]:
        """The region, clipped to the image, or none if no area or no word is left."""
        x1, y1, x2, y2 = (min(max(at / size[n % 2], 0.0), 1.0) for n, at in enumerate(box))
        if x1 < x2 and y1 < y2 and tokenize(text):
            return [Region(text.strip(), (x1, y1, x2, y2), confidence)]
        self.dropped += 1
        return []
