"""Which regions a shrink reads, and how a caption tells of them afterwards."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch

from phicap.data.regions import Region
from phicap.inputs.batch import Regions
from phicap.models.swell_shrink.order import in_order
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.text.caption import Caption, Phrase, Word
from phicap.text.tokens import tokenize

LEAST_CONFIDENCE = 1e-3  # A shrink reads any lower confidence as this one.
SMALLEST_FLOAT32 = 2.0**-149  # It stands for a confidence of 0, so that a score is finite.
REMEMBERED_PHRASES = 100_000


def regions_to_read(images: Regions, settings: ShrinkSettings, training: bool) -> Regions:
    """Returns each image's first k regions, in the order of `model.order`."""
    top = [regions[: settings.k] for regions in images]
    if training:
        return _spoiled(top, settings)
    # The image's own phrases are the seed, so that its caption does not depend on the batch.
    seeds = (repr([region.text for region in regions]) for regions in top)
    return [
        in_order(regions, settings.order, random.Random(seed))
        for regions, seed in zip(top, seeds, strict=True)
    ]


def _spoiled(images: Regions, settings: ShrinkSettings) -> Regions:
    """Drops and swaps some regions, so that the shrink does not trust its phrases too much."""
    rng = random.Random(int(torch.randint(2**62, ())))
    pool = [region for regions in images for region in regions]
    spoiled = []
    for regions in images:
        kept = [region for region in regions if rng.random() >= settings.region_dropout]
        swapped = [
            rng.choice(pool) if rng.random() < settings.region_swap else region for region in kept
        ]
        if swapped and settings.short_lists and rng.random() < settings.short_lists:
            swapped = _short_list(swapped, rng)
        spoiled.append(in_order(swapped, settings.order, rng))
    return spoiled


def _short_list(regions: list[Region], rng: random.Random) -> list[Region]:
    """Returns the first few regions, as a sub-caption has them, or as a user would type them."""
    first = regions[: round(len(regions) ** rng.random())]
    is_typed = rng.random() < 0.5
    return [region._replace(confidence=1.0) for region in first] if is_typed else first


def with_regions(
    caption: Caption, regions: Sequence[Region], words: Sequence[str], sources: Sequence[int | None]
) -> Caption:
    """Returns the caption with the regions as its phrases, and with each word's source."""
    spaced = _spaced(caption.text)
    phrases = [
        Phrase(
            text=region.text,
            score=math.log2(max(region.confidence, SMALLEST_FLOAT32)),
            kept=True,
            used=_spaced(region.text) in spaced,
            box=region.box,
            confidence=region.confidence,
        )
        for region in regions
    ]
    return replace(caption, phrases=tuple(phrases), words=tuple(map(Word, words, sources)))


@lru_cache(REMEMBERED_PHRASES)  # Each caption of a beam has the same regions.
def _spaced(text: str) -> str:
    return f" {' '.join(tokenize(text))} "
