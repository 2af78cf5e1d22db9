"""Gives a caption's phrases their heatmaps and boxes."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from phicap.inputs.batch import ImageBatch
from phicap.models.base import CaptionGenerator
from phicap.text.caption import Caption, Phrase, scaled

Size = tuple[int, int]
LEAST_OF_PEAK = 0.3


@torch.no_grad()
def with_boxes(
    generator: CaptionGenerator, image: ImageBatch, caption: Caption, size: Size
) -> Caption:
    """Returns the caption with its phrases' boxes in pixels.

    A model that reads regions gives boxes as fractions of the image. Others give heatmaps.
    """
    texts = [phrase.text for phrase in caption.phrases]
    heatmaps = generator.heatmaps(image.to(generator.device), texts)
    if heatmaps is None and not image.regions:
        return caption
    phrases = caption.phrases
    if heatmaps is not None:
        phrases = tuple(map(_grounded, phrases, heatmaps.cpu()))
    phrases = tuple(
        replace(phrase, box=phrase.box and scaled(phrase.box, *size)) for phrase in phrases
    )
    alternatives = tuple(
        with_boxes(generator, image, other, size) for other in caption.alternatives
    )
    return replace(caption, phrases=phrases, size=size, alternatives=alternatives)


def _grounded(phrase: Phrase, heatmap_P: Tensor) -> Phrase:
    """Gives the phrase its heatmap, and the box around the patches that stand out in it."""
    side = math.isqrt(len(heatmap_P))
    heat = heatmap_P.view(side, side)
    above = heat - heat.median()
    rows, columns = (above >= LEAST_OF_PEAK * above.max()).nonzero().T.tolist()
    edges = min(columns), min(rows), max(columns) + 1, max(rows) + 1
    left, top, right, bottom = (edge / side for edge in edges)
    rounded = tuple(_rounded(row) for row in heat.tolist())
    return replace(phrase, box=(left, top, right, bottom), heat=rounded)


def _rounded(row: list[float]) -> tuple[float, ...]:
    return tuple(round(value, 4) for value in row)
