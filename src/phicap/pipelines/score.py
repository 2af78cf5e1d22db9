"""Scoring any system's results file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from phicap.data.readers.coco import Captioned
from phicap.data.references import Matched, References
from phicap.errors import some
from phicap.metrics.chair import Chair, ChairFiles
from phicap.metrics.plugin import load_metrics
from phicap.metrics.scores import Scorer

FEW_IMAGES = 100

log = logging.getLogger(__name__)


class Results(NamedTuple):
    """A system's captions: a file, or else what a caller holds and a name for it."""

    path: Path
    captions: Sequence[Captioned] | None = None


def score(
    results: Results,
    references: References,
    spice: bool = False,
    metrics: Sequence[str] = (),
    meteor: bool = True,
    chair: ChairFiles | None = None,
) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many results were left out for having no reference."""
    matched = match(results, references)
    scorer = scorer_for(matched, references, metrics, chair)
    figures = {
        **scorer.scores(list(matched.captions.values()), spice, meteor),
        "images": len(matched.captions),
        "signature": scorer.signature(references.split_of(matched), references.comparable),
    }
    return figures, len(matched.unmatched)


def match(results: Results, references: References) -> Matched:
    matched = references.match(*results)
    if names := matched.unmatched:
        log.warning(
            "%s: results with no reference, which are left out (%d): %s.",
            *(results.path, len(names), some(names)),
        )
    return matched


def scorer_for(
    matched: Matched, references: References, metrics: Sequence[str], chair: ChairFiles | None
) -> Scorer:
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
    images = [references.images[place] for place in matched.captions]
    texts, objects = [x.captions for x in images], Chair(chair, images) if chair else None
    return Scorer(texts, references.tokenizer, load_metrics(metrics), objects)
