"""Makes a caption pay for each noun that SigLIP hardly sees in the photo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from phicap.inputs.batch import ImageBatch
from phicap.inputs.noun_bank import NounBank
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.rerankers.seen_nouns import SeenNouns
from phicap.text.caption import Caption

COST = 2.0
"""A caption's score falls by this much for a noun that is surely false."""


class Doubted(Reranker):
    def __init__(self, bank: NounBank) -> None:
        self.bank = bank

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        reranked = []
        for features_D, beam in zip(images.features, beams, strict=True):
            seen = SeenNouns(self.bank, features_D)
            charged = [_charged(caption, seen) for caption in beam]
            reranked.append(sorted(charged, key=lambda caption: -caption.score))
        return reranked


def _charged(caption: Caption, seen: SeenNouns) -> Caption:
    false_things = sum(1 - chance for chance in seen.chances_of_things(caption).values())
    return replace(caption, score=caption.score - COST * false_things)
