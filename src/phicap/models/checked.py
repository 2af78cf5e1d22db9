"""A model that is kept from saying what the detector cannot find."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from phicap.checking.checker import Checker
from phicap.chunking.language import require_english
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.text.caption import Caption

COMMON_WORDS = 40  # They show a run's language.


class Checked(CaptionGenerator):
    """A model with candidate phrases drops the doubtful ones before it makes its sentences.

    Any model's captions then gain the log support of their most doubtful phrase, as a score.
    """

    def __init__(self, model: CaptionGenerator, checker: Checker) -> None:
        super().__init__()
        if common := " ".join(model.vocabulary.words[:COMMON_WORDS]):
            require_english([common], "search.check", "Set search.check=false.")
        self.model, self.vocabulary, self.checker = model, model.vocabulary, checker

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        if not len(images.detections):  # Regions that are summarized without their photo.
            return self.model.generate(images, options)

        def supports(row: int, texts: Sequence[str]) -> list[float]:
            self.checker.prepare(texts)
            return [self.checker.check(images.detections[row], text).support for text in texts]

        beams = map(list, self.model.generate(images, replace(options, supports=supports)))
        return [
            _reranked(beam, supports(row, [x.text for x in beam]), options.search)
            for row, beam in enumerate(beams)
        ]

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        return self.model.heatmaps(image, phrases)


def _reranked(beam: list[Caption], supports: list[float], search: SearchSettings) -> list[Caption]:
    # The beam's order also allows for length, so each place takes the score of that rank.
    by_rank, ranked = sorted((caption.score for caption in beam), reverse=True), []
    for caption, score, support in zip(beam, by_rank, supports, strict=True):
        if support >= min(search.check_threshold, max(supports)):
            doubt = search.check_weight * math.log2(max(support, sys.float_info.min))
            ranked.append((score + doubt, replace(caption, score=caption.score + doubt)))
    return [caption for _, caption in sorted(ranked, key=lambda each: -each[0])]
