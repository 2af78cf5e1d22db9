"""Judges every claim of a caption against its photo."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import torch

from phicap.checking.eyes import PHOTOS_PER_BATCH, Eyes, Sight
from phicap.checking.judge import Judge
from phicap.checking.lexicon import Lexicon
from phicap.checking.weighing import WeighedSentence, weighed
from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.claims import Claim, Sentence
from phicap.chunking.mentions import Mention
from phicap.inputs.encoders.base import default_encoder
from phicap.text.caption import Box, scaled
from phicap.text.checked import CheckedCaption, CheckedClaim, CheckedPhrase
from phicap.text.inflection import is_plural
from phicap.utils.devices import pick_device
from phicap.utils.progress import in_batches
from phicap.utils.settings import unknown_key

THRESHOLD = 0.4
"""A claim, a phrase or a caption with at least this support is supported."""
KEYS = ("device", "encoder.weights", "matcher.weights", "encoder.batch_size", "encoder.precision")
RIVALS_TRIED = 3
RIVAL_LOGIT = 1.5
"""A rival must have at least these log odds of its own to be offered."""
LIKE_A_RIVAL = 0.3
"""A rival noun's query must have this cosine with the claim's, or it is just something nearby."""
Opinion = Callable[[str], float]
"""A further judge of one photo. It gives a sentence's claims so much more log odds."""


class Checker:
    def __init__(self, eyes: Eyes) -> None:
        self.eyes = eyes
        self.find_claims = ClaimFinder()

    @classmethod
    def load(cls, overrides: Mapping[str, Any] | None = None) -> Self:
        """Returns a checker, with `overrides` for any of `KEYS`.

        The encoders' weights are fetched only when they are first needed.
        """
        given = dict(overrides or {})
        unknown = given.keys() - KEYS
        if unknown:
            raise unknown_key(unknown.pop(), KEYS, f"These may be set here: {', '.join(KEYS)}.")
        device = pick_device(str(given.pop("device", "auto")))
        matcher_weights = given.pop("matcher.weights", None)
        keys = {key.removeprefix("encoder."): value for key, value in given.items()}
        keys.setdefault("batch_size", PHOTOS_PER_BATCH)
        detector = default_encoder("owlvit_base", device, **keys)
        matcher = default_encoder("siglip_base", device, **keys | {"weights": matcher_weights})
        return cls(Eyes(detector, matcher, Lexicon.read()))

    @cached_property
    def judge(self) -> Judge:
        return Judge.read()

    def prepare(self, captions: Iterable[str], stores: bool = False) -> None:
        """Embeds all the captions' texts at once. With `stores`, they go into the cache."""
        sentences = [sentence for text in set(captions) for sentence in self._sentences(text)]
        claims = (claim for sentence in sentences for claim in sentence.claims)
        self.eyes.prepare(claims, (sentence.text for sentence in sentences), stores)

    def start_job(self) -> None:
        self.eyes.queries.leave_cache()
        self.eyes.texts.leave_cache()

    def fill_cache(self, captions: Mapping[Path, Sequence[str]]) -> Callable[[Path], Sight]:
        """Stores all that the encoders make of a large job, and returns a reader of its sights.

        The claims are weighed here too, since that decides which rewordings are embedded.
        """
        sight_of = self.eyes.see_files(list(captions))
        self.prepare(chain.from_iterable(captions.values()), stores=True)
        rewordings: set[str] = set()
        for ((at, texts),) in in_batches([*enumerate(captions.values())], 1, "weighing", "photos"):
            sight = sight_of(at)
            for sentence in chain.from_iterable(map(self._sentences, texts)):
                weighed_sentence = WeighedSentence(sentence, sight, self.judge.by_kind)
                rewordings.update(weighed_sentence.rewordings.values())
        self.eyes.texts.store(rewordings)
        places = {path: place for place, path in enumerate(captions)}
        return lambda path: sight_of(places[path])

    def _sentences(self, caption: str) -> list[Sentence]:
        return [sentence for sentence in self.find_claims(caption) if sentence.claims]

    def check(
        self,
        sight: Sight,
        caption: str,
        size: tuple[int, int] = (1, 1),
        threshold: float = THRESHOLD,
        opinion: Opinion | None = None,
    ) -> CheckedCaption:
        """Returns the caption with a verdict on each claim. Boxes are scaled to `size`."""
        sentences = self.find_claims(caption)
        named = {claim.thing for sentence in sentences for claim in sentence.claims}
        phrases: list[CheckedPhrase] = []
        claims: list[CheckedClaim] = []
        supports = []
        for sentence in (sentence for sentence in sentences if sentence.claims):
            chances = self.chances(sentence, sight, opinion(sentence.text) if opinion else 0.0)
            verdicts = _Verdicts(sentence, chances, threshold)
            for claim, chance in zip(sentence.claims, chances, strict=True):
                is_at_fault = chance < threshold and verdicts.of_things(claim) >= threshold
                instead = self.rival(claim, sight, named) if is_at_fault else None
                claims.append(verdicts.claim(claim, chance, instead, len(phrases)))
            for place, mention in enumerate(sentence.phrases):
                thing = verdicts.seen_thing(place)
                box = scaled(self.box(thing, sight), *size) if thing else None
                phrases.append(verdicts.phrase(place, mention, box))
            supports.append(math.prod(chances))
        unchecked = tuple(text for sentence in sentences for text in sentence.unchecked)
        return CheckedCaption(
            caption,
            tuple(phrases),
            unchecked,
            size,
            claims=tuple(claims),
            support=min(supports, default=None),
            supported=bool(supports) and min(supports) >= threshold,
        )

    def chances(self, sentence: Sentence, sight: Sight, more_logit: float) -> list[float]:
        """Returns each claim's probability, supposing that the things it speaks of are there."""
        claims = WeighedSentence(sentence, sight, self.judge.by_kind).in_sentence(sight)
        # SigLIP's fit is blind to "no", so a denial goes by its own evidence alone.
        is_denial_B = torch.tensor([claim.negated for claim in sentence.claims])
        logits_B = torch.where(is_denial_B, -claims.logits_B, self.judge.sentence(claims))
        return (logits_B + more_logit).sigmoid().tolist()

    def rival(self, claim: Claim, sight: Sight, named: set[str]) -> str | None:
        """Returns the word that clearly fits the photo in a false claim's place, if there is one.

        A noun is no such word if the caption has `named` that thing already.
        """
        if claim.negated:
            return None
        judges = self.judge.by_kind
        rivals = weighed(claim, sight, judges).rivals
        if claim.kind == "object":
            rivals = [x for x in rivals if self._may_be_meant(x, claim.word, named)]
        tried = map(claim.with_word, rivals[:RIVALS_TRIED])
        logits = {rival.word: weighed(rival, sight, judges).logit for rival in tried}
        best = max(logits, key=logits.__getitem__, default=None)
        return best if best and logits[best] >= RIVAL_LOGIT else None

    def box(self, noun: str, sight: Sight) -> Box:
        left, top, right, bottom = sight.find(noun).boxes_K4[0].tolist()
        return left, top, right, bottom

    def _may_be_meant(self, rival: str, noun: str, named: set[str]) -> bool:
        usage = self.eyes.lexicon.usage
        if any(usage.may_be_one(rival, thing) for thing in named):
            return False
        is_like = self.eyes.likeness(rival, noun) >= LIKE_A_RIVAL
        return is_like and usage.are_of_a_kind(rival, noun) and not is_plural(rival)


class _Verdicts:
    """Turns the chances of one sentence's claims into verdicts on its claims and its phrases."""

    def __init__(self, sentence: Sentence, chances: Sequence[float], threshold: float) -> None:
        self.threshold = threshold
        self._things: dict[int, tuple[Claim, float]] = {}
        self._phrases = [1.0] * len(sentence.phrases)
        for claim, chance in zip(sentence.claims, chances, strict=True):
            for place in claim.phrases:
                mention = sentence.phrases[place]
                if 0 <= claim.start - mention.start <= len(mention.text):
                    self._phrases[place] *= chance
                if claim.names_a_thing:
                    self._things[place] = claim, chance

    def of_things(self, claim: Claim) -> float:
        """Returns the probability that the things which a claim takes for granted are there."""
        granted = (self._things[place] for place in claim.phrases if place in self._things)
        return math.prod(chance for thing, chance in granted if thing is not claim)

    def seen_thing(self, place: int) -> str | None:
        """Returns a phrase's noun if "a dog" is supported, or if "no dog" is not."""
        if place not in self._things:
            return None
        claim, chance = self._things[place]
        return claim.thing if (chance >= self.threshold) != claim.negated else None

    def claim(self, claim: Claim, chance: float, instead: str | None, first: int) -> CheckedClaim:
        """`first` is the place of the sentence's first phrase among the caption's."""
        support = chance * self.of_things(claim)
        supported = support >= self.threshold
        places = tuple(first + place for place in claim.phrases)
        return CheckedClaim(
            claim.kind, claim.text, support, supported, instead, claim.start, claim.end, places
        )

    def phrase(self, place: int, mention: Mention, box: Box | None) -> CheckedPhrase:
        support = self._phrases[place]
        supported = support >= self.threshold
        return CheckedPhrase(mention.text, support, supported, box, mention.negated, mention.start)
