"""Each image's share in every score, from which any sample of images can be scored at once."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from phicap.metrics import METRICS, SPICE_SCORES
from phicap.metrics.meteor import meteor_from_counts

Array = NDArray[np.float64]

# pycocoevalcap adds these to BLEU's numerators and denominators.
TINY, SMALL = 1e-15, 1e-9


@dataclass(frozen=True)
class Statistics:
    """One row for each image."""

    bleu: Array
    """Matched 1- to 4-grams, all 1- to 4-grams, and the closest reference's length."""
    meteor: Array | None
    rouge_l: Array
    cider: Array
    spice: Array | None = None
    """A column for each of `SPICE_SCORES`. NaN leaves an image out of that column's mean."""
    added: dict[str, Array] = field(default_factory=dict)
    """The plug-ins' metrics, which are reported as they are."""
    chair: Array | None = None
    """The mentions of absent objects, and all mentions."""

    def scores(self) -> dict[str, float | None]:
        """Times 100. METEOR is None if it could not run."""
        found = self.sample_scores(np.ones((1, len(self.cider))))
        return dict.fromkeys(METRICS) | {name: float(value[0]) for name, value in found.items()}

    def sample_scores(self, times_drawn: Array) -> dict[str, Array]:
        """The scores of each row of `times_drawn` (samples, images).

        CIDEr-D keeps the document frequencies of the whole set.
        """
        counts = times_drawn @ self.bleu
        precisions = (counts[:, :4] + TINY) / (counts[:, 4:8] + SMALL)
        unpenalised = precisions.cumprod(axis=1) ** (1 / np.arange(1, 5))
        penalty = np.exp(np.minimum(0, 1 - (counts[:, 8] + SMALL) / (counts[:, 4] + TINY)))
        shares = times_drawn / times_drawn.sum(axis=1, keepdims=True)
        scores = {f"bleu_{n + 1}": unpenalised[:, n] * penalty for n in range(4)}
        if self.meteor is not None:
            scores["meteor"] = meteor_from_counts(times_drawn @ self.meteor)
        scores |= {"rouge_l": shares @ self.rouge_l, "cider": shares @ self.cider}
        if self.spice is not None:
            known = ~np.isnan(self.spice)
            # A sample with no such image scores 0. A set with none has no such score.
            means = times_drawn @ np.nan_to_num(self.spice) / np.maximum(times_drawn @ known, 1)
            scores |= {key: means[:, n] for n, key in enumerate(SPICE_SCORES) if known[:, n].any()}
        if self.chair is not None:
            absent, mentions = (times_drawn @ self.chair).T
            scores["chair_s"] = shares @ (self.chair[:, 0] > 0)
            scores["chair_i"] = absent / np.maximum(mentions, 1)
        scores |= {f"bleu_{n + 1}_no_bp": unpenalised[:, n] for n in range(4)}
        added = {name: shares @ values for name, values in self.added.items()}
        return {name: 100 * values for name, values in scores.items()} | added
