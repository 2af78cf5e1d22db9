"""Scoring any system's results file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from phicap.data.readers.coco import Captioned
from phicap.data.references import Matched, References
from phicap.errors import PhicapError, some
from phicap.metrics import few_images
from phicap.metrics.extras import Extras
from phicap.metrics.scores import Scorer

log = logging.getLogger(__name__)


class Results(NamedTuple):
    """A system's captions: a file, or else what a caller holds and a name for it."""

    path: Path
    captions: Sequence[Captioned] | None = None


def score(
    results: Results, references: References | None, extras: Extras
) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many results were left out for having no reference."""
    if not (references or extras.needs_no_references):
        raise PhicapError(
            "Name the reference captions: --references FILE, or data= and data.root. "
            "Or score by the photos alone: --images FOLDER."
        )
    references = references or References.none_for(*results)
    matched = match(results, references)
    scorer = scorer_for(matched, references, extras)
    figures = {
        **extras.scores(scorer, list(matched.captions.values()), matched.alternatives),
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


def scorer_for(matched: Matched, references: References, extras: Extras) -> Scorer:
    covered = len(matched.captions)
    log.info(
        "Scoring %d of the %d images in %s.",
        covered,
        len(references.images),
        some(list(references.files)),
    )
    if warning := few_images(covered):
        log.warning("%s", warning)
    images = [references.images[place] for place in matched.captions]
    return extras.scorer(images, references.tokenizer)
