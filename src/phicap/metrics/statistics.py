"""Each image's share in every score, from which any sample of images can be scored at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phicap.metrics import METRICS, SPICE_SCORES
from phicap.metrics.meteor import meteor_from_counts

Array = NDArray[np.float64]

BLEU_COUNTS = 9
# pycocoevalcap adds these to BLEU's numerators and denominators.
TINY, SMALL = 1e-15, 1e-9


@dataclass(frozen=True)
class Overlaps:
    """How much captions overlap with their references. Each array has a row for each image."""

    bleu: Array
    """Matched 1- to 4-grams, all 1- to 4-grams, and the closest reference's length."""
    meteor: Array | None
    rouge_l: Array
    cider: Array
    spice: Array | None = None
    """A column for each of `SPICE_SCORES`. NaN leaves an image out of that column's mean."""

    def sample_scores(self, times_drawn: Array) -> dict[str, Array]:
        """Returns the scores of each row of `times_drawn` (samples, images), not times 100.

        CIDEr-D keeps the document frequencies of the whole set.
        """
        unpenalised, penalty = _bleu(times_drawn @ self.bleu)
        shares = times_drawn / times_drawn.sum(axis=1, keepdims=True)
        scores = {f"bleu_{n + 1}": unpenalised[:, n] * penalty for n in range(4)}
        if self.meteor is not None:
            scores["meteor"] = meteor_from_counts(times_drawn @ self.meteor)
        scores |= {"rouge_l": shares @ self.rouge_l, "cider": shares @ self.cider}
        if self.spice is not None:
            scores |= _spice_means(self.spice, times_drawn)
        return scores | {f"bleu_{n + 1}_no_bp": unpenalised[:, n] for n in range(4)}


@dataclass(frozen=True)
class Statistics:
    """What each image adds to each score of one system's captions."""

    images: int
    overlaps: Overlaps | None
    """This is None if the images have no references."""
    ratios: dict[str, Array] = field(default_factory=dict)
    """Each array is (images, 2). Its score is the first column's sum divided by the second's."""
    mutual_bleu: Array | None = None
    added: dict[str, Array] = field(default_factory=dict)
    """The plug-ins' metrics, which are reported as they are."""

    @property
    def cider(self) -> Array:
        assert self.overlaps
        return self.overlaps.cider

    def scores(self) -> dict[str, float | None]:
        """Returns the scores on all images, times 100. METEOR is None if it could not run."""
        scores = self.sample_scores(np.ones((1, self.images)))
        usual = dict.fromkeys(METRICS if self.overlaps else ())
        return usual | {name: float(values[0]) for name, values in scores.items()}

    def sample_scores(self, times_drawn: Array) -> dict[str, Array]:
        """Returns the scores of several samples of the images.

        `times_drawn` (samples, images) says how often each sample holds each image.
        """
        scores = self.overlaps.sample_scores(times_drawn) if self.overlaps else {}
        for name, parts in self.ratios.items():
            numerators, denominators = (times_drawn @ parts).T
            scores[name] = numerators / np.maximum(denominators, SMALL)
        if self.mutual_bleu is not None:
            unpenalised, penalty = _bleu(times_drawn @ self.mutual_bleu)
            scores["mbleu"] = unpenalised[:, 3] * penalty
        shares = times_drawn / times_drawn.sum(axis=1, keepdims=True)
        added = {name: shares @ values for name, values in self.added.items()}
        return {name: 100 * values for name, values in scores.items()} | added


def as_mean(values: ArrayLike) -> Array:
    """Returns the entry of `Statistics.ratios` for a score that is the mean of `values`."""
    column = np.asarray(values, float)
    return np.column_stack([column, np.ones_like(column)])


def weighted_mean(parts: Sequence[Any], weights: Array) -> Any:
    """Returns the weighted mean of several `Statistics` of the same images, image by image.

    `weights` is (parts, images). The function calls itself for each field, so a part may also be
    `Overlaps`, a dict, an array, the number of images, or None.
    """
    if any(part is None for part in parts):
        return None
    first = parts[0]
    if isinstance(first, int):
        return first
    if isinstance(first, np.ndarray):
        return np.einsum("pi,pi...->i...", weights, np.stack(parts))
    tables = [part if isinstance(part, dict) else vars(part) for part in parts]
    means = {}
    for name in tables[0]:
        means[name] = weighted_mean([table[name] for table in tables], weights)
    return type(first)(**means)


def _spice_means(spice: Array, times_drawn: Array) -> dict[str, Array]:
    """Returns each of SPICE's scores for each sample, over the images that have that score.

    A sample with no such image scores 0. A score that no image of the set has is left out.
    """
    has_score = ~np.isnan(spice)
    means = times_drawn @ np.nan_to_num(spice) / np.maximum(times_drawn @ has_score, 1)
    return {key: means[:, n] for n, key in enumerate(SPICE_SCORES) if has_score[:, n].any()}


def _bleu(counts: Array) -> tuple[Array, Array]:
    """Returns BLEU-1 to BLEU-4 without the brevity penalty, and that penalty."""
    precisions = (counts[:, :4] + TINY) / (counts[:, 4:8] + SMALL)
    penalty = np.exp(np.minimum(0, 1 - (counts[:, 8] + SMALL) / (counts[:, 4] + TINY)))
    return precisions.cumprod(axis=1) ** (1 / np.arange(1, 5)), penalty
