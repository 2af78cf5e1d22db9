"""Naming things that no training caption names, with SigLIP's text tower and a bank of nouns.

The photo picks a noun. If that clearly beats the model's own caption, it takes the place of the
most similar phrase in one of the model's sentences: "a bird" becomes "a goose".
Shapes: B images, N nouns, D features.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from phicap.decoding import consensus
from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import Noun, NounBank
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.rerankers.confidence import Calibration, Evidence
from phicap.text.caption import Caption, Phrase
from phicap.text.inflection import is_plural, singulars
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import Vocabulary

HEAD_START = 0.01
"""The model's second caption comes first if its cosine with the photo is so much higher."""
COMMON_WORDS = 1000
"""The model has seen enough of its commonest words to say them where they fit."""
AGREEMENT_WEIGHT, POSTERIOR_WEIGHT, MARGIN = 0.1, 0.04, -0.005
"""These weigh a noun against the model's caption. They were tuned on validation photos."""
USERS_MARGIN = -0.02
"""A user asked for their word, so its cosine need only come near the caption's."""
LEAST_LIKENESS = 0.3
LEAST_SUPPORT = 1.0
"""A sentence's other nouns lie so many deviations above the photo's mean cosine with the bank."""
# A model with nothing to say about a strange photo runs on with these.
FILLERS = frozenset({"close", "it", "that", "there"})
LEAST_PERSON_SUPPORT = 1.0
"""A photo shows people if some noun for a person lies so many deviations above that mean."""
FIRM_AGREEMENT = 0.5
"""With so much consensus, a whole sentence says more than a noun alone could."""
PEOPLE = frozenset(
    """
    baby boy boys child children crowd girl girls guy kid kids lady man men people person player
    players woman women
    """.split()
)
Wording = Literal["free", "learned", "framed"]
"""A fine-tuned model's wording is `learned`, and the bank may change only a noun in it. But if a
house style's frame carries the style, the bank may do all that it does where wording is `free`."""


class Reading(NamedTuple):
    """What the model and the bank make of one photo."""

    beam: list[Caption]
    noun: int
    noun_wins: bool
    support_N: Tensor
    of_caption: Evidence
    of_noun: Evidence
    may_stand_alone: bool = True
    """If this is true and no sentence takes the noun, "a photo of" it may be the caption."""
    of_included: tuple[Evidence, ...] = ()


class OpenVocabulary(Reranker):
    def __init__(
        self,
        scorers: Sequence[consensus.Reranker],
        vocabulary: Vocabulary,
        encoder: Encoder,
        calibration: Calibration | None,
        wording: Wording = "free",
    ) -> None:
        """A caption's agreement is the highest that any of the consensus `scorers` gives it."""
        self.scorers = scorers
        self.calibration = calibration
        self.keeps_style = wording == "learned"
        self.is_framed = wording == "framed"
        self.embed = encoder.embed_texts
        bank = NounBank.read()
        self.bank = lru_cache(1)(lambda words: bank.with_words(words, encoder) if words else bank)
        self.shipped_ND = bank.embeddings_ND
        self.shipped = len(bank.nouns)
        common = map(bank.find, vocabulary.words[:COMMON_WORDS])
        self.common = [place for place in common if place is not None] or [0]
        self.people = [place for place, noun in enumerate(bank.nouns) if noun.kind == "person"]

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        bank = self.bank(options.words)
        reranked = []
        for reading in self.readings(images, beams, options):
            named = []
            if reading.noun_wins and not options.include:
                sentences = reading.beam[:1] if self.keeps_style else reading.beam
                named = list(_with_noun(reading._replace(beam=sentences), bank, self.is_framed))
            first, *rest = named + reading.beam
            if self.calibration and named:
                first = self.calibration.of_noun(first, reading.of_noun)
            elif self.calibration:
                first = self.calibration.of_caption(first, reading.of_caption, reading.of_included)
            reranked.append([first, *rest])
        return reranked

    def readings(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Iterator[Reading]:
        bank = self.bank(options.words)
        for features_D, beam in zip(images.features.cpu(), map(list, beams), strict=True):
            reading = self._reading(features_D, beam, bank)
            yield reading._replace(of_included=self.phrase_evidence(features_D, options.include))

    def phrase_evidence(self, features_D: Tensor, phrases: Sequence[str]) -> tuple[Evidence, ...]:
        """Returns each phrase's match with the photo, in deviations above the bank's mean."""
        if not phrases:
            return ()
        direction_D = functional.normalize(features_D, dim=0)
        std, mean = torch.std_mean(self.shipped_ND @ direction_D)
        cosines = self.embed([f"a photo of {phrase}" for phrase in phrases]) @ direction_D
        return tuple((support,) for support in ((cosines - mean) / std).tolist())

    def _reading(self, features_D: Tensor, beam: list[Caption], bank: NounBank) -> Reading:
        direction_D = functional.normalize(features_D, dim=0)
        own, *others = self.embed([x.text for x in beam[:2]]) @ direction_D
        if others and others[0] > own + HEAD_START and not self.keeps_style:
            own = others[0]
            beam = [beam[1], beam[0], *beam[2:]]
        text = beam[0].text
        cosines_N = bank.embeddings_ND @ direction_D
        nats_N = bank.log_posteriors(cosines_N)
        agreement = max(float(x.agreements(features_D[None], [[text]])[0][0]) for x in self.scorers)
        at, nats = int(nats_N.argmax()), float(nats_N.max())

        # It should match better than the caption, and than the nouns that the model knows well.
        lead = 2 * cosines_N[at] - own - cosines_N[self.common].max()
        wins = lead + POSTERIOR_WEIGHT * nats - AGREEMENT_WEIGHT * agreement > MARGIN
        is_users = at >= self.shipped
        wins |= is_users and bool(cosines_N[at] - own > USERS_MARGIN)
        mean, std = cosines_N.mean(), cosines_N.std()
        support_N = (cosines_N - mean) / std
        is_new = not _says(text, bank.nouns[at])
        evidence = (agreement, float((own - mean) / std)), (nats,)
        # Many nouns have a second sense that fits any photo of people, as "supporter" has.
        shows_people = bool(support_N[self.people].max() >= LEAST_PERSON_SUPPORT)
        is_of_people = shows_people and not PEOPLE.isdisjoint(tokenize(text))
        is_weak = not is_of_people and agreement < FIRM_AGREEMENT
        alone = not self.keeps_style and (is_weak or is_users or bank.nouns[at].kind == "picture")
        return Reading(beam, at, bool(wins) and is_new, support_N, *evidence, alone)


def _says(text: str, noun: Noun) -> bool:
    words = tokenize(text)
    return all(any(x in singulars(word) for word in words) for x in tokenize(noun.bare))


def _with_noun(reading: Reading, bank: NounBank, is_framed: bool) -> Iterator[Caption]:
    """Yields the sentences that take the noun, and then its prompt, as "a photo of an owl"."""
    noun = bank.nouns[reading.noun]
    log2_posterior = reading.of_noun[0] / math.log(2)
    phrase = Phrase(noun.phrase, log2_posterior, kept=True, used=True)
    for caption in reading.beam if noun.kind == "thing" else ():
        if old := _replaceable(caption, reading, bank):
            phrases = tuple(phrase if x is old else x for x in caption.phrases)
            text = f" {caption.text} ".replace(f" {old.text} ", f" {noun.phrase} ", 1).strip()
            yield _rewritten(caption, text, phrases)
    if reading.may_stand_alone:
        text = noun.phrase if is_framed else noun.prompt
        yield replace(_rewritten(reading.beam[0], text, (phrase,)), score=log2_posterior)


def _replaceable(caption: Caption, reading: Reading, bank: NounBank) -> Phrase | None:
    """Returns the phrase that is most like the noun, if the photo supports all the others."""
    noun = bank.nouns[reading.noun]
    found = (bank.find(phrase.text.split()[-1]) for phrase in caption.phrases)
    heads = {x: at for x, at in zip(caption.phrases, found, strict=True) if at is not None}
    is_known = len(heads) == len(caption.phrases)
    if not is_known or FILLERS & {*tokenize(caption.text)} or _says(caption.text, noun):
        return None
    likenesses = {
        phrase: bank.likeness(at, reading.noun)
        for phrase, at in heads.items()
        if bank.nouns[at].kind == "thing" and is_plural(phrase.text) == is_plural(noun.phrase)
    }
    best = max(likenesses, key=likenesses.__getitem__, default=None)
    if best is None or likenesses[best] < LEAST_LIKENESS:
        return None
    others = [at for phrase, at in heads.items() if phrase is not best]
    return best if all(reading.support_N[at] >= LEAST_SUPPORT for at in others) else None


def _rewritten(caption: Caption, text: str, phrases: tuple[Phrase, ...]) -> Caption:
    sentence = f" {text} "
    candidates = {phrase.text: replace(phrase, used=False) for phrase in caption.candidates}
    for phrase in phrases:
        sentence = sentence.replace(f" {phrase.text} ", f" {phrase.text.split()[-1]} ", 1)
        candidates[phrase.text] = phrase
    ranked = tuple(sorted(candidates.values(), key=lambda phrase: -phrase.score))
    return Caption(text, caption.score, sentence.strip(), phrases, ranked)
