"""Checks a model's captions with SigLIP, and names things that no training caption names.

The photo picks a noun from the bank. If that clearly beats the model's own caption, it gets a
sentence: a description such as "two geese in a pond", or one that the model writes around it.
Shapes: D features.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from torch import Tensor

from phicap.decoding import consensus
from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.modifier_bank import ModifierBank
from phicap.inputs.noun_bank import NounBank
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.rerankers.confidence import Calibration, Evidence
from phicap.rerankers.describer import Describer
from phicap.rerankers.noun_captions import as_caption, as_picture
from phicap.rerankers.noun_writer import sentences_around
from phicap.rerankers.seen_nouns import SeenNouns, is_person, says
from phicap.text.caption import Caption
from phicap.text.description import Description
from phicap.text.slips import has_a_slip
from phicap.text.tokens import tokenize

HEAD_START = 0.01
"""The model's second caption comes first if its cosine with the photo is so much higher."""
COMMON_WORDS = 1000
"""The model has seen enough of its commonest words to say them where they fit."""
AGREEMENT_WEIGHT, POSTERIOR_WEIGHT, MARGIN = 0.1, 0.04, -0.02
"""These weigh a noun against the model's caption. They were tuned on validation photos."""
USERS_MARGIN = -0.02
"""A user asked for their word, so its cosine need only come near the caption's."""
FIRM_AGREEMENT = 0.5
"""With so much consensus, the photo is of a kind that the model was trained on."""
LEAST_TRUSTED_SUPPORT = 2.5
"""Under this support, the model has misread the photo, however familiar it seems."""
LEEWAY = 0.025
"""A sentence's cosine may fall so far under the bare noun's, since SigLIP likes "a photo of"."""
SURE_NATS = math.log(2 / 3)
"""A noun needs this log posterior to overrule a trusted caption."""
Wording = Literal["free", "learned", "framed"]
"""A fine-tuned model's wording is `learned`, so only the model itself may write around a noun. But
if a house style's frame carries the style, the bank may do all that it does for `free` wording."""


class Reading(NamedTuple):
    """What the model and the bank make of one photo."""

    seen: SeenNouns
    beam: list[Caption]
    cosine: float
    """This is SigLIP's match of the photo with the beam's first caption."""
    agreement: float
    """This is that caption's agreement with the consensus."""

    @property
    def of_caption(self) -> Evidence:
        weakest = self.seen.weakest_support(self.beam[0])
        return self.agreement, self.seen.support(self.cosine), weakest or 0.0

    @property
    def of_noun(self) -> Evidence:
        return (self.seen.nats,)

    @property
    def is_trusted(self) -> bool:
        """Says whether the model knows such photos, so that its sentence beats a description."""
        is_familiar = self.agreement >= FIRM_AGREEMENT or self.is_of_people
        return is_familiar and self.seen.support(self.cosine) >= LEAST_TRUSTED_SUPPORT

    @property
    def is_of_people(self) -> bool:
        """Says whether the model's caption mentions people, and SigLIP sees some too."""
        return self.seen.shows_people and any(map(is_person, tokenize(self.beam[0].text)))


class Named(NamedTuple):
    captions: list[Caption]
    """These name the bank's noun, the best first."""
    chance: float = 1.0
    """This is how likely the first is to be true in all that it says besides the noun."""


class OpenVocabulary(Reranker):
    def __init__(
        self,
        model: CaptionGenerator,
        bank: NounBank,
        scorer: consensus.Reranker,
        encoder: Encoder,
        calibration: Calibration | None,
        wording: Wording = "free",
    ) -> None:
        self.model = model
        self.scorer = scorer
        self.calibration = calibration
        self.keeps_style = wording == "learned"
        self.is_framed = wording == "framed"
        self.embed = encoder.embed_texts
        self.describer = Describer(ModifierBank.read(), self.embed)
        self.shipped = bank
        self.bank = lru_cache(1)(lambda words: bank.with_words(words, encoder) if words else bank)
        common = map(bank.find, model.vocabulary.words[:COMMON_WORDS])
        self.common = [place for place in common if place is not None] or [0]

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        reranked = []
        for row, reading in enumerate(self.readings(images, beams, options)):
            named = Named([])
            if not options.include and self._noun_wins(reading):
                named = self._named(images[row : row + 1], reading, options)
            first, *rest = named.captions + reading.beam
            if self.calibration and named.captions:
                first = self.calibration.of_noun(first, reading.of_noun, named.chance)
            elif self.calibration:
                included = self.phrase_evidence(images.features[row], options.include)
                first = self.calibration.of_caption(first, reading.of_caption, included)
            reranked.append([first, *rest])
        return reranked

    def readings(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Iterator[Reading]:
        bank = self.bank(options.words)
        for features_D, beam in zip(images.features.cpu(), beams, strict=True):
            yield self._reading(features_D, list(beam), bank)

    def phrase_evidence(self, features_D: Tensor, phrases: Sequence[str]) -> tuple[Evidence, ...]:
        """Returns each phrase's support."""
        if not phrases:
            return ()
        seen = SeenNouns(self.shipped, features_D)
        cosines = self._cosines([f"a photo of {phrase}" for phrase in phrases], seen)
        return tuple((seen.support(cosine),) for cosine in cosines)

    def _reading(self, features_D: Tensor, beam: list[Caption], bank: NounBank) -> Reading:
        seen = SeenNouns(bank, features_D)
        beam = self._without_slips(beam) or beam
        cosine, *others = self._cosines([caption.text for caption in beam[:2]], seen)
        if others and others[0] > cosine + HEAD_START and not self.keeps_style:
            cosine = others[0]
            beam = [beam[1], beam[0], *beam[2:]]
        (agreements,) = self.scorer.agreements(features_D[None], [[beam[0].text]])
        return Reading(seen, beam, cosine, float(agreements[0]))

    def _noun_wins(self, reading: Reading) -> bool:
        seen = reading.seen
        if not self._without_slips(reading.beam[:1]):  # Then no caption of the beam is sound.
            return True
        if says(reading.beam[0].text, seen.noun):
            return False
        cosine = float(seen.cosines_N[seen.best])
        if self._is_users(seen) and cosine - reading.cosine > USERS_MARGIN:
            return True
        if reading.is_trusted and seen.nats < SURE_NATS:
            return False
        # It should match better than the caption, and than the nouns that the model knows well.
        lead = 2 * cosine - reading.cosine - float(seen.cosines_N[self.common].max())
        return lead + POSTERIOR_WEIGHT * seen.nats - AGREEMENT_WEIGHT * reading.agreement > MARGIN

    def _named(self, image: ImageBatch, reading: Reading, options: CaptionOptions[Any]) -> Named:
        """Returns the captions that name the noun, the best first. There may be none."""
        seen, own = reading.seen, reading.beam[0]
        if seen.noun.kind == "picture":
            return Named([] if self.keeps_style else [as_picture(seen.noun, seen.nats, own)])
        if self.keeps_style:
            # The model's style has a place for the noun only where it has guessed at the thing.
            has_guessed = any(map(seen.is_a_guess_at_the_noun, seen.nouns_of(own)))
            return self._written(image, seen, reading.cosine, options) if has_guessed else Named([])

        if reading.is_trusted:
            written = self._written(image, seen, reading.cosine, options)
            if written.captions:
                return written
        described = self.describer.describe(seen.direction_D, seen.bank, seen.best, seen.doubts)
        caption = as_caption(described, seen.nats, own, self.is_framed)
        if reading.is_trusted:
            is_wanted = self._is_users(seen) or _may_overrule(described.description, reading)
            return Named([caption] if is_wanted else [], described.chance)
        if described.description.modifiers:
            return Named([caption], described.chance)
        # A sentence says more than the noun alone.
        to_beat = max(reading.cosine, float(seen.cosines_N[seen.best]) - LEEWAY)
        written = self._written(image, seen, to_beat, options)
        return Named([*written.captions, caption], written.chance)

    def _written(
        self, image: ImageBatch, seen: SeenNouns, to_beat: float, options: CaptionOptions[Any]
    ) -> Named:
        """Returns the model's sentences around the noun, if the best has a cosine `to_beat`."""
        written = self._without_slips(sentences_around(self.model, image, seen, options))
        if not written or self._cosines([written[0].text], seen)[0] < to_beat:
            return Named([])
        chances = seen.chances_of_things(written[0])
        others = (chance for word, chance in chances.items() if word not in seen.noun.bare.split())
        return Named(written, math.prod(others))

    def _without_slips(self, captions: list[Caption]) -> list[Caption]:
        """A wording that was learned from a user's captions need not be plain English."""
        return captions if self.keeps_style else [x for x in captions if not has_a_slip(x.text)]

    def _cosines(self, texts: Sequence[str], seen: SeenNouns) -> list[float]:
        cosines: list[float] = (self.embed(texts) @ seen.direction_D).tolist()
        return cosines

    def _is_users(self, seen: SeenNouns) -> bool:
        return seen.best >= len(self.shipped.nouns)


def _may_overrule(description: Description, reading: Reading) -> bool:
    """A trusted caption gives way only to one that keeps its people, and says more than a noun."""
    return description.has_person if reading.is_of_people else bool(description.modifiers)
