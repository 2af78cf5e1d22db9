"""Scoring any system's results file."""

import logging
from pathlib import Path
from typing import Any

from phicap.data.references import Matched, References
from phicap.errors import some
from phicap.metrics.scores import Scorer

FEW_IMAGES = 100

log = logging.getLogger(__name__)


def score(results: Path, references: References, spice: bool = False) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many results were left out for having no reference."""
    matched = match(results, references)
    scorer = scorer_for(matched, references)
    metrics = {
        **scorer.scores(list(matched.captions.values()), spice),
        "images": len(matched.captions),
        "signature": scorer.signature(references.split_of(matched), references.comparable),
    }
    return metrics, len(matched.unmatched)


def match(results: Path, references: References) -> Matched:
    matched = references.match(results)
    if names := matched.unmatched:
        log.warning(
            "%s: results with no reference, which are left out (%d): %s.",
            *(results, len(names), some(names)),
        )
    return matched


def scorer_for(matched: Matched, references: References) -> Scorer:
    covered = len(matched.captions)
    log.info(
        "Scoring %d of the %d images in %s.",
        covered,
        len(references.images),
        some(list(references.files)),
    )
    if covered < FEW_IMAGES:
        log.warning(
            "CIDEr-D means little on so few images: it weighs words by their rarity among them."
        )
    return Scorer(
        [references.images[place].captions for place in matched.captions], references.tokenizer
    )
