"""Keeping a model from saying what the detector cannot find."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from phicap.checking.detector_check import DetectorCheck
from phicap.chunking.language import require_english
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.rerankers.base import Reranker
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary

COMMON_WORDS = 40  # So many of a run's commonest words show its language.


class Checked(Reranker):
    """Makes a model with candidate phrases drop the doubtful ones before it writes sentences.

    Any model's captions then gain the log support of their most doubtful phrase, as a score.
    Regions that are summarized without their photo have no detections, and are left alone.
    """

    def __init__(self, checker: DetectorCheck, vocabulary: Vocabulary) -> None:
        if common := " ".join(vocabulary.words[:COMMON_WORDS]):
            require_english([common], "search.check", "Set search.check=false.")
        self.checker = checker

    def steer(self, images: ImageBatch, options: CaptionOptions[Any]) -> CaptionOptions[Any]:
        if not len(images.detections):
            return options
        return replace(options, supports=partial(self._supports, images))

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        if not len(images.detections):
            return beams
        reranked = []
        for row, beam in enumerate(map(list, beams)):
            supports = self._supports(images, row, [caption.text for caption in beam])
            reranked.append(_by_support(beam, supports, options.search))
        return reranked

    def _supports(self, images: ImageBatch, row: int, texts: Sequence[str]) -> list[float]:
        self.checker.prepare(texts)
        supports = (self.checker.support(images.detections[row], text) for text in texts)
        # A text that names nothing to look for has nothing against it.
        return [1.0 if support is None else support for support in supports]


def _by_support(
    beam: list[Caption], supports: list[float], search: SearchSettings
) -> list[Caption]:
    # The beam's order also allows for length, so each place takes the score of that rank.
    by_rank = sorted((caption.score for caption in beam), reverse=True)
    ranked = []
    for caption, score, support in zip(beam, by_rank, supports, strict=True):
        if support >= min(search.check_threshold, max(supports)):
            doubt = search.check_weight * math.log2(max(support, sys.float_info.min))
            ranked.append((score + doubt, replace(caption, score=caption.score + doubt)))
    return [caption for _, caption in sorted(ranked, key=lambda pair: -pair[0])]
