"""How much an image's several captions differ (Shetty et al., 2017). They are tokenized already."""

from collections.abc import Sequence

import numpy as np

from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.statistics import BLEU_COUNTS, Array, as_mean


def mutual_bleu_counts(captions: Sequence[Sequence[str]]) -> Array:
    """Returns BLEU's counts for mBLEU, summed for each image.

    Every caption is scored with the other captions of its image as references.
    """
    images = []
    scored = []
    others = []
    for image, texts in enumerate(captions):
        if len(texts) < 2:
            continue
        for at, text in enumerate(texts):
            images.append(image)
            scored.append(text)
            others.append([*texts[:at], *texts[at + 1 :]])
    counts = np.zeros((len(captions), BLEU_COUNTS))
    if any(any(texts) for texts in others):
        overlap = ReferenceNgrams(others).overlap(scored)
        np.add.at(counts, images, overlap.bleu)
    return counts


def distinct_ngrams(captions: Sequence[Sequence[str]]) -> dict[str, Array]:
    """Returns Div-1 and Div-2 of each image, in the form of `Statistics.ratios`."""
    return {
        f"distinct_{n}": as_mean([_distinct_share(texts, n) for texts in captions]) for n in (1, 2)
    }


def _distinct_share(texts: Sequence[str], n: int) -> float:
    """Returns the number of distinct n-grams in `texts`, divided by the number of their words."""
    grams: set[tuple[str, ...]] = set()
    word_count = 0
    for text in texts:
        words = text.split()
        grams.update(tuple(words[at : at + n]) for at in range(len(words) - n + 1))
        word_count += len(words)
    return len(grams) / max(1, word_count)
