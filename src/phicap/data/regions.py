"""Phrases with a place in their image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phicap.text.caption import Box
from phicap.text.tokens import tokenize

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


class Region(NamedTuple):
    text: str
    box: Box
    """Where the region lies, in fractions of the upright image's width and height."""
    confidence: float = 1.0
    code: NDArray[np.float16] | None = None
    """The dense captioner's vector for the region, from which the phrase was written."""


@dataclass(frozen=True, slots=True)
class BoxedImage:
    path: Path
    regions: list[Region]
    benchmark_ids: frozenset[str] = frozenset()
    """What other data sets know the photo by, such as `coco:391895` and `flickr:65567`."""


def box_around(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def coverage(regions: Sequence[Region]) -> float:
    """Returns the share of the image that lies in some box."""
    boxes = np.array([region.box for region in regions]).reshape(-1, 4)
    # The boxes' edges cut the image into cells, each wholly inside or outside each box.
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
        """Returns a list of the region, clipped to the image. It is empty without area or word.

        `box` is in pixels of an image whose width and height are `size`.
        """
        width, height = size
        fractions = (box[0] / width, box[1] / height, box[2] / width, box[3] / height)
        x1, y1, x2, y2 = (min(max(fraction, 0.0), 1.0) for fraction in fractions)
        if x1 < x2 and y1 < y2 and tokenize(text):
            return [Region(text.strip(), (x1, y1, x2, y2), confidence)]
        self.dropped += 1
        return []
