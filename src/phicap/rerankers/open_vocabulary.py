"""Naming things that no training caption names, with SigLIP's text tower and a bank of nouns.

The photo picks a noun. If that clearly beats the model's own caption, the noun is described: "two
geese in a pond". But where the model's sentence can be trusted, the noun only replaces a phrase.
Shapes: B images, N nouns, D features.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from phicap.decoding import consensus
from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.modifier_bank import ModifierBank
from phicap.inputs.noun_bank import NounBank
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.rerankers.confidence import Calibration, Evidence
from phicap.rerankers.describer import Describer
from phicap.rerankers.rewriting import as_caption, as_picture, says, with_noun
from phicap.text.caption import Caption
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
LEAST_PERSON_SUPPORT = 1.0
"""A photo shows people if a noun for a person lies so many deviations above the bank's mean."""
FIRM_AGREEMENT = 0.5
"""With so much consensus, the model's sentence says more than a description could."""
LEAST_HANDLED_NATS = math.log(2 / 3)
"""A noun needs this log posterior to overrule a caption of people, as "a person playing" it."""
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

    direction_D: Tensor
    beam: list[Caption]
    noun: int
    noun_wins: bool
    support_N: Tensor
    of_caption: Evidence
    of_noun: Evidence
    is_firm: bool
    """Whether the model's caption has a strong consensus."""
    is_of_people: bool
    """Whether the model's caption mentions people, and SigLIP sees some too."""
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
        self.describer = Describer(ModifierBank.read(), self.embed)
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
                named = self._named(reading, bank)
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
        is_new = not says(text, bank.nouns[at])
        evidence = (agreement, float((own - mean) / std)), (nats,)
        # Many nouns have a second sense that fits any photo of people, as "supporter" has.
        shows_people = bool(support_N[self.people].max() >= LEAST_PERSON_SUPPORT)
        is_of_people = shows_people and not PEOPLE.isdisjoint(tokenize(text))
        is_firm = agreement >= FIRM_AGREEMENT
        noun_wins = bool(wins) and is_new
        return Reading(
            direction_D, beam, at, noun_wins, support_N, *evidence, is_firm, is_of_people
        )

    def _named(self, reading: Reading, bank: NounBank) -> list[Caption]:
        """Returns the captions that name the noun, the best first. There may be none."""
        noun, (nats,), own = bank.nouns[reading.noun], reading.of_noun, reading.beam[0]
        if noun.kind == "picture":
            return [] if self.keeps_style else [as_picture(noun, nats, own)]

        sentences = [own] if self.keeps_style else reading.beam
        tried = (with_noun(each, bank, reading.noun, nats, reading.support_N) for each in sentences)
        swapped = [caption for caption in tried if caption]
        is_users = reading.noun >= self.shipped
        is_trusted = reading.is_firm or reading.is_of_people
        if self.keeps_style or (is_trusted and swapped):
            return swapped

        # A trusted caption of people gives way only to another that has a person.
        needs_person = is_trusted and not is_users
        if needs_person and (reading.is_firm or nats < LEAST_HANDLED_NATS):
            return []
        described = self.describer.describe(reading.direction_D, bank, reading.noun)
        if needs_person and not described.description.has_person:
            return []
        caption = as_caption(described, nats, own, self.is_framed)
        # A sentence says more than the noun alone.
        return [caption, *swapped] if described.description.modifiers else [*swapped, caption]
