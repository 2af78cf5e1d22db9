"""How likely a caption is to be right, by logistic regression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import expit

from phicap.metrics.statistics import Array
from phicap.runs.folder import RunFolder
from phicap.text.caption import Caption
from phicap.utils.settings import Probability, Settings, parse_settings

LEAST_CIDER = 0.4
Evidence = tuple[float, ...]


def is_right(ciders: Array, invented: Array) -> Array:
    """What calibration counts as right: no invented COCO object, and a CIDEr-D of 40 or more."""
    return np.where((ciders >= LEAST_CIDER) & (invented == 0), 1.0, 0.0)


class Calibration(Settings):
    """Each regression has its weights, and then its bias."""

    caption: Annotated[Evidence, Field(min_length=4, max_length=4)]
    """This judges the model's own captions, by their consensus, by SigLIP's match with the whole
    caption, and by its match with their most doubtful noun."""
    noun: Annotated[Evidence, Field(min_length=2, max_length=2)]
    """This judges a noun of the bank by its log posterior. It is right if a reference has it."""
    phrase: Annotated[Evidence, Field(min_length=2, max_length=2)] | None = None
    """This judges a phrase of `--include` by SigLIP's match, if half of such phrases are true."""
    threshold: Probability

    @classmethod
    def of(cls, run: RunFolder) -> "Calibration | None":
        stored = run.record().get("calibration")
        return parse_settings(cls, stored, "calibration") if stored else None

    def of_noun(self, caption: Caption, evidence: Evidence, of_the_rest: float) -> Caption:
        """`of_the_rest` is the chance that all else which the caption says is true."""
        return self._with_confidence(caption, _chance(self.noun, evidence) * of_the_rest)

    def of_caption(
        self, caption: Caption, evidence: Evidence, included: Sequence[Evidence] = ()
    ) -> Caption:
        """A caption is right only if each phrase that it had to include is true as well."""
        chance = _chance(self.caption, evidence)
        for of_phrase in included:
            if self.phrase is None:  # Nothing says how likely it is, so it gets no confidence.
                return caption
            chance *= _chance(self.phrase, of_phrase)
        return self._with_confidence(caption, chance)

    def _with_confidence(self, caption: Caption, confidence: float) -> Caption:
        return replace(caption, confidence=confidence, unsure=confidence < self.threshold)


def _chance(weights: Evidence, evidence: Evidence) -> float:
    return float(expit(np.dot(weights, (*evidence, 1))))
