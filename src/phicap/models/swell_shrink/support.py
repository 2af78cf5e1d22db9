"""Ranks a beam by how far the phrases support each caption's words. The paper has no such step.

Beam search favours fluent sentences, and so adds things that merely go well with the rest, such as
a clock on any building. This step reads only the phrases, so the shrink still never sees the photo.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from phicap.data.regions import Region
from phicap.models.base import Beam
from phicap.models.swell_shrink.settings import ShrinkSearchSettings
from phicap.text.caption import Caption
from phicap.text.function_words import is_content_word
from phicap.text.tokens import tokenize

AMPLE_SUPPORT = 0.2  # A word in a phrase of this confidence costs nothing.
LEAST_SUPPORT = 0.01  # Every word has this much more, so that one in no phrase has a finite cost.


def by_support(
    beam: Beam, regions: Sequence[Region], search: ShrinkSearchSettings
) -> Iterator[Caption]:
    """Yields the captions by their score, from which each weakly supported content word takes.

    A word's support is the confidence of the best phrase that holds it. Samples keep their order.
    The cost stays in the score, so that a later reranker counts it too.
    """
    if not search.support_weight or search.sampling:
        yield from beam
        return
    supports: dict[str, float] = {}
    for region in regions:
        for word in tokenize(region.text):
            supports[word] = max(supports.get(word, 0), region.confidence)

    def charged(caption: Caption) -> Caption:
        words = filter(is_content_word, tokenize(caption.text))
        ratios = (AMPLE_SUPPORT / (supports.get(word, 0) + LEAST_SUPPORT) for word in words)
        doubt = sum(max(0, math.log2(ratio)) for ratio in ratios)
        return replace(caption, score=caption.score - search.support_weight * doubt)

    yield from sorted(map(charged, beam), key=lambda caption: caption.score, reverse=True)
