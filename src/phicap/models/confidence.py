"""How likely a caption is to be right, by logistic regression."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from phicap.metrics.statistics import Array
from phicap.runs.folder import RunFolder
from phicap.text.caption import Caption
from phicap.utils.settings import Probability, Settings, parse_settings

LEAST_CIDER = 0.4
Evidence = tuple[float, float]


def is_right(ciders: Array, invented: Array) -> Array:
    """What calibration counts as right: no invented COCO object, and a CIDEr-D of 40 or more."""
    return np.where((ciders >= LEAST_CIDER) & (invented == 0), 1.0, 0.0)


class Calibration(Settings):
    """Each regression has two weights and a bias. The second weighs SigLIP's match."""

    caption: tuple[float, float, float]
    """For the model's own captions. The first weighs their consensus."""
    noun: tuple[float, float, float]
    """For a noun of the bank, which is right if a reference has it. The first weighs its nats."""
    threshold: Probability

    @classmethod
    def of(cls, run: RunFolder) -> "Calibration | None":
        stored = run.record().get("calibration")
        return parse_settings(cls, stored, "calibration") if stored else None

    def judged(self, caption: Caption, evidence: Evidence, of_noun: bool) -> Caption:
        confidence = float(expit(np.dot(self.noun if of_noun else self.caption, (*evidence, 1))))
        return replace(caption, confidence=confidence, unsure=confidence < self.threshold)
