"""How likely a caption is to be right, from how well SigLIP matches it to its photo."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from phicap.metrics.statistics import Array
from phicap.runs.folder import RunFolder
from phicap.text.caption import Caption
from phicap.utils.settings import Probability, Settings, parse_settings

LEAST_CIDER = 0.4


def is_right(ciders: Array, invented: Array) -> Array:
    """What calibration counts as right: no invented COCO object, and a CIDEr-D of 40 or more."""
    return np.where((ciders >= LEAST_CIDER) & (invented == 0), 1.0, 0.0)


class Calibration(Settings):
    """A logistic regression on the caption's cosine, and on that of the bank's best noun."""

    caption: float
    noun: float
    bias: float
    threshold: Probability

    @classmethod
    def of(cls, run: RunFolder) -> "Calibration | None":
        stored = run.record().get("calibration")
        return parse_settings(cls, stored, "calibration") if stored else None

    def judged(self, caption: Caption, cosine: float, noun_cosine: float) -> Caption:
        confidence = float(expit(self.caption * cosine + self.noun * noun_cosine + self.bias))
        return replace(caption, confidence=confidence, unsure=confidence < self.threshold)
