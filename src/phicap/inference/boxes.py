"""Giving a caption's phrases their heatmaps and boxes."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from phicap.inputs.batch import ImageBatch
from phicap.models.base import CaptionGenerator
from phicap.text.caption import Box, Caption, Phrase

Size = tuple[int, int]
LEAST_OF_PEAK = 0.3


@torch.no_grad()
def with_boxes(
    generator: CaptionGenerator, image: ImageBatch, caption: Caption, size: Size
) -> Caption:
    """In pixels. A model gives regions' boxes as fractions of the image, and others by heatmaps."""
    heatmaps = generator.heatmaps(image.to(generator.device), [x.text for x in caption.phrases])
    if heatmaps is None and not image.regions:
        return caption
    phrases = (
        caption.phrases if heatmaps is None else map(_grounded, caption.phrases, heatmaps.cpu())
    )
    return replace(
        caption,
        phrases=tuple(replace(x, box=x.box and scaled(x.box, *size)) for x in phrases),
        size=size,
        alternatives=tuple(with_boxes(generator, image, x, size) for x in caption.alternatives),
    )


def scaled(box: Box, across: float, down: float) -> Box:
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down


def _grounded(phrase: Phrase, heatmap_P: Tensor) -> Phrase:
    heat = heatmap_P.view(side := math.isqrt(len(heatmap_P)), side)
    above = heat - heat.median()
    rows, columns = (above >= LEAST_OF_PEAK * above.max()).nonzero().T.tolist()
    edges = min(columns), min(rows), max(columns) + 1, max(rows) + 1
    left, top, right, bottom = (edge / side for edge in edges)
    rounded = tuple(tuple(round(x, 4) for x in row) for row in heat.tolist())
    return replace(phrase, box=(left, top, right, bottom), heat=rounded)
