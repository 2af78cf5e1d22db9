"""How likely a caption is to be right, by logistic regression."""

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

    caption: Annotated[Evidence, Field(min_length=3, max_length=3)]
    """For the model's own captions, on their consensus and on SigLIP's match."""
    noun: Annotated[Evidence, Field(min_length=2, max_length=2)]
    """For a noun of the bank, on its log posterior. It is right if a reference has it."""
    threshold: Probability

    @classmethod
    def of(cls, run: RunFolder) -> "Calibration | None":
        stored = run.record().get("calibration")
        return parse_settings(cls, stored, "calibration") if stored else None

    def judged(self, caption: Caption, evidence: Evidence, of_noun: bool) -> Caption:
        confidence = float(expit(np.dot(self.noun if of_noun else self.caption, (*evidence, 1))))
        return replace(caption, confidence=confidence, unsure=confidence < self.threshold)
