"""Scores any system's results file."""

import logging
from typing import Any

import numpy as np

from phicap.data.captions import problem
from phicap.data.references import NO_SPLIT, Matched, References
from phicap.data.results import Results
from phicap.errors import PhicapError, some
from phicap.metrics import few_images
from phicap.metrics.extras import Extras
from phicap.metrics.scores import Scorer
from phicap.pipelines.overlap import Written, with_overlap
from phicap.text.tokens import has_words

log = logging.getLogger(__name__)


def score(
    results: Results, references: References | None, extras: Extras
) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many results were left out for having no reference."""
    if not (references or extras.needs_no_references):
        raise PhicapError(
            "Name the reference captions: --references FILE, or data= and data.root. "
            "Or score by the photos alone: --images FOLDER."
        )
    references = references or References.none_for(results)
    matched = match(results, references)
    scorer = scorer_for(matched, references, extras)
    texts = list(matched.captions.values())
    split = references.split_of(matched)
    figures = {
        **extras.scores(scorer, texts, matched.alternatives),
        "images": len(texts),
        "without_result": len(references.without_result(matched)),
        "signature": scorer.signature(split, references.comparable),
    }
    trained_on = matched.trained_on | references.repeating_training_photos(list(matched.captions))
    if trained_on:
        images = [references.images[place] for place in matched.captions]
        is_trained_on = [place in trained_on for place in matched.captions]
        written = Written(images, texts, matched.alternatives, is_trained_on)
        figures = with_overlap(figures, written, split, references.tokenizer, extras)
    return figures, len(matched.unmatched)


def match(results: Results, references: References) -> Matched:
    matched = references.match(results)
    if names := matched.unmatched:
        log.warning(
            "%s: results with no reference, which are left out (%d): %s.",
            results.path,
            len(names),
            some(names),
        )
    empty = [
        references.images[place].name
        for place, text in matched.captions.items()
        if not has_words(text)
    ]
    for line in problem("Results that are empty, and are scored as such", empty):
        log.warning("%s: %s.", results.path, line)
    return matched


def scorer_for(matched: Matched, references: References, extras: Extras) -> Scorer:
    covered = len(matched.captions)
    log.info(
        "Scoring %d of the %d images in %s.",
        covered,
        len(references.images),
        some(list(references.files)),
    )
    if absent := references.without_result(matched):
        split = references.split_of(matched)
        log.warning(
            "%d of the %d %s have no result, and are not scored: %s.",
            len(absent),
            len(absent) + covered,
            "images" if split == NO_SPLIT else f"images of the {split} split",
            some(absent),
        )
    if warning := few_images(covered):
        log.warning("%s", warning)
    images = references.images.only(np.array(list(matched.captions)))
    return extras.scorer(images, references.tokenizer)
