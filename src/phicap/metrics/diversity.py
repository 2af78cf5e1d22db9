"""How much an image's several captions differ (Shetty et al., 2017). They are tokenized already."""

from collections.abc import Sequence

import numpy as np

from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.statistics import BLEU_COUNTS, Array, as_mean


def mutual_bleu_counts(captions: Sequence[Sequence[str]]) -> Array:
    """For mBLEU: each image's sum of BLEU's counts, with every caption against its others."""
    owned = [(x, at) for x, own in enumerate(captions) if len(own) > 1 for at in range(len(own))]
    others = [[*captions[image][:at], *captions[image][at + 1 :]] for image, at in owned]
    counts = np.zeros((len(captions), BLEU_COUNTS))
    if any(map(any, others)):
        found = ReferenceNgrams(others).overlap([captions[image][at] for image, at in owned])
        np.add.at(counts, [image for image, _ in owned], found.bleu)
    return counts


def distinct_ngrams(captions: Sequence[Sequence[str]]) -> dict[str, Array]:
    """Div-1 and Div-2: an image's distinct n-grams over its words, as `Statistics.ratios`."""
    words = [[caption.split() for caption in own] for own in captions]

    def share(own: list[list[str]], n: int) -> float:
        grams = {tuple(x[at : at + n]) for x in own for at in range(len(x) - n + 1)}
        return len(grams) / max(1, sum(map(len, own)))

    return {f"distinct_{n}": as_mean([share(x, n) for x in words]) for n in (1, 2)}
