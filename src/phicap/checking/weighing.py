"""Weighs each claim of a sentence against its rivals, first by itself and then in its sentence.

Shapes: B claims, C candidates, R rivals, F cues, D features.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch

from phicap.checking.evidence import evidence_for, sentence_cues
from phicap.checking.eyes import Sight
from phicap.checking.judge import KINDS, ClaimJudge, InSentence
from phicap.checking.rewording import reworded, without_modifier
from phicap.chunking.claims import Claim, Sentence, plain_text

REWORDED_CLAIMS = 2
"""At most so many of a sentence's claims are reworded. Each costs a pass through SigLIP."""
CLEAR_LOGIT = 2.0
"""A claim with these log odds is not reworded. "A snowboard" may well fit a photo better than
"a person" does, though both are there."""
HEAD_STARTS = {"object": 0.0, "attribute": 0.0, "scene": 1.0, "action": 2.0}
"""The kinds of claims that are reworded. Those whose log odds plus this are lowest go first."""
Judges = Mapping[str, ClaimJudge]


class Weighed(NamedTuple):
    logit: float
    """The claim's log odds by its own evidence, were half of all claims true."""
    rivals: list[str]
    """The best is first."""


def weighed(claim: Claim, sight: Sight, judges: Judges) -> Weighed:
    placeless = claim.placeless
    if placeless not in sight.weighed:
        sight.weighed[placeless] = _weighed_afresh(claim, sight, judges)
    return Weighed(*sight.weighed[placeless])


def _weighed_afresh(claim: Claim, sight: Sight, judges: Judges) -> Weighed:
    rivals, cues_CF = evidence_for(claim, sight)
    is_real_1C = torch.ones(1, len(cues_CF), dtype=torch.bool)
    logit_1, leads_1R = judges[claim.kind](cues_CF[None], is_real_1C)
    order = leads_1R[0].argsort(descending=True).tolist()
    return Weighed(float(logit_1), [rivals[at] for at in order])


class WeighedSentence:
    """A sentence's claims by their own evidence, and the rewordings that test the weakest."""

    def __init__(self, sentence: Sentence, sight: Sight, judges: Judges) -> None:
        self.sentence = sentence
        self.claims = [weighed(claim, sight, judges) for claim in sentence.claims]
        self.rewordings = self._rewordings()
        """For some places among the claims, the sentence with that claim's best rival."""

    def in_sentence(self, sight: Sight) -> InSentence:
        """Returns what the sentence's judge reads of each claim."""
        count = len(self.claims)
        texts_D = sight.eyes.texts([self.sentence.text, *self.rewordings.values()])
        fit, *reworded_fits = (texts_D @ sight.embedding_D).tolist()
        gains = {at: fit - other for at, other in zip(self.rewordings, reworded_fits, strict=True)}
        return InSentence(
            logits_B=torch.tensor([claim.logit for claim in self.claims]),
            kinds_B=torch.tensor([KINDS.index(claim.kind) for claim in self.sentence.claims]),
            cues_BF=sentence_cues(self.sentence.text, sight).expand(count, -1),
            sizes_B=torch.full([count], float(count)),
            gains_B=torch.tensor([gains.get(at, 0.0) for at in range(count)]),
        )

    def _rewordings(self) -> dict[int, str]:
        claims = self.sentence.claims
        places = [at for at, claim in enumerate(claims) if claim.kind in HEAD_STARTS]
        places = [at for at in places if self.claims[at].logit < CLEAR_LOGIT]
        places.sort(key=lambda at: self.claims[at].logit + HEAD_STARTS[claims[at].kind])
        rewordings: dict[int, str] = {}
        for at in places:
            if text := self._with_best_rival(claims[at], self.claims[at].rivals):
                rewordings[at] = plain_text(text)
            if len(rewordings) == REWORDED_CLAIMS:
                break
        return rewordings

    def _with_best_rival(self, claim: Claim, rivals: list[str]) -> str | None:
        """An adjective that has no rival is left out instead."""
        shift = self.sentence.start
        within = replace(claim, start=claim.start - shift, end=claim.end - shift)
        if rivals:
            return reworded(self.sentence.written, within, rivals[0])
        return (
            without_modifier(self.sentence.written, within) if claim.kind == "attribute" else None
        )
