"""Adds the figures that go with a score on photos that the model has learned from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from phicap.data.captions import CaptionedImage
from phicap.errors import some
from phicap.metrics import OVERLAP, WITHOUT_OVERLAP
from phicap.metrics.extras import Extras
from phicap.metrics.scores import Texts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    """Holds a system's captions of some images."""

    images: Sequence[CaptionedImage]
    texts: Sequence[str]
    alternatives: Texts
    is_trained_on: Sequence[bool] | None
    """This says of each image whether the system had learned from it, or is None if unknown."""


def with_overlap(
    figures: dict[str, Any], written: Written, split: str, tokenizer: str, extras: Extras
) -> dict[str, Any]:
    """Adds the count to the figures and their signature, and the scores of the other photos."""
    if written.is_trained_on is None:
        return figures | {OVERLAP: None}
    names = [image.name for image in compress(written.images, written.is_trained_on)]
    if not names:
        return figures | {OVERLAP: 0}
    log.warning(
        "%d of the %d %s images were trained on, so the scores are too high: %s.",
        len(names),
        len(written.images),
        split,
        some(names),
    )
    signature = signature_with_overlap(figures["signature"], len(names))
    figures = figures | {OVERLAP: len(names), "signature": signature}

    is_new = [not seen for seen in written.is_trained_on]
    images = list(compress(written.images, is_new))
    if not images or not (images[0].captions or extras.needs_no_references):
        return figures
    texts = list(compress(written.texts, is_new))
    alternatives = list(compress(written.alternatives, is_new))
    scores = extras.scores(extras.scorer(images, tokenizer), texts, alternatives)
    return figures | {WITHOUT_OVERLAP: scores | {"images": len(images)}}


def signature_with_overlap(signature: str, count: int) -> str:
    return f"{signature}|overlap:{count}" if count else signature
