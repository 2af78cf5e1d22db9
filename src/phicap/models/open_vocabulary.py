"""Naming things that no training caption names, with SigLIP's text tower and a bank of nouns.

The photo picks a noun. If "a photo of" that noun matches it clearly better than the model's own
caption does, the model writes a new caption around the noun. That match also gives the confidence.
Shapes: B images, N nouns, D features.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import Noun, NounBank
from phicap.metrics.faults import repeats
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.confidence import Calibration
from phicap.models.settings import CaptionOptions
from phicap.text.caption import Caption, Phrase
from phicap.text.inflection import is_plural, singulars
from phicap.text.tokens import tokenize

MARGIN = 0.01
"""By how much the noun's cosine must beat the own caption's."""
TOLERANCE = 0.02
"""By how much the new caption's may fall short of the noun's. A longer text mostly does."""
LEAST_SUPPORT = 1.0
"""Any other noun in it lies so many deviations above the photo's mean cosine with the bank."""
SYNONYMOUS = 0.87
BEAM, WORD_PENALTY, MOST_LINKING_WORDS = 40, 0.1, 4
# A model with nothing more to say about a strange photo runs on with these.
FILLERS = frozenset("there that which it them him her other another be been top close".split())


class _Photo(NamedTuple):
    image: ImageBatch
    direction_D: Tensor
    bank: NounBank
    cosines_N: Tensor


class OpenVocabulary(CaptionGenerator):
    def __init__(
        self,
        model: CaptionGenerator,
        writer: CaptionGenerator,
        encoder: Encoder,
        calibration: Calibration | None,
    ) -> None:
        """`writer` is `model` without its reranking, which knows nothing of the new nouns."""
        super().__init__()
        self.model, self.writer, self.vocabulary = model, writer, model.vocabulary
        self.embed, self.calibration, bank = encoder.embed_texts, calibration, NounBank.read()
        self.bank = lru_cache(1)(lambda words: bank.with_words(words, encoder) if words else bank)
        self.nouns = {x: at for x in self.vocabulary.words if (at := bank.find(x)) is not None}
        self.shipped = len(bank.nouns)

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        bank, beams = self.bank(options.words), self.model.generate(images, options)
        directions_BD, found = functional.normalize(images.features.cpu()), []
        for at, (beam, direction_D) in enumerate(zip(map(list, beams), directions_BD, strict=True)):
            photo = _Photo(images[at : at + 1], direction_D, bank, bank.embeddings_ND @ direction_D)
            cosine = self._cosine(beam[0], photo)
            if not options.include and (named := self._named(photo, beam[0], cosine, options)):
                beam, cosine = [*named[0], *beam], named[1]
            if self.calibration:
                beam[0] = self.calibration.judged(beam[0], cosine, float(photo.cosines_N.max()))
            found.append(beam)
        return found

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        return self.model.heatmaps(image, phrases)

    def _cosine(self, caption: Caption, photo: _Photo) -> float:
        return float(self.embed([caption.text]) @ photo.direction_D)

    def _named(
        self, photo: _Photo, own: Caption, own_cosine: float, options: CaptionOptions[Any]
    ) -> tuple[list[Caption], float] | None:
        """Captions with the photo's noun, and the first one's cosine, if they beat the `own`."""
        nats_N = photo.bank.log_posteriors(photo.cosines_N)
        at = int(nats_N.argmax())
        noun, cosine = photo.bank.nouns[at], float(photo.cosines_N[at])
        # A user asked for their word, so it need only come near.
        margin = -TOLERANCE if at >= self.shipped else MARGIN
        if cosine < own_cosine + margin or _says(own, noun):
            return None
        plain = _plain(noun, float(nats_N[at]) / math.log(2), own)
        written = self._around(at, photo, options) if noun.kind == "thing" else []
        if written and (found := self._cosine(written[0], photo)) >= cosine - TOLERANCE:
            return [*written, plain], found
        return [plain, *written], cosine

    def _around(self, at: int, photo: _Photo, options: CaptionOptions[Any]) -> list[Caption]:
        """Short sentences that add to the noun only what the photo supports."""
        bank, (std, mean) = photo.bank, torch.std_mean(photo.cosines_N)
        noun, is_other_N = bank.nouns[at], bank.embeddings_ND @ bank.embeddings_ND[at] < SYNONYMOUS
        allowed = (is_other_N & (photo.cosines_N >= mean + LEAST_SUPPORT * std)).tolist()
        # An unknown word has no number, so the model cannot make its verb agree.
        verbs = {"is", "has"} if is_plural(noun.phrase) else {"are", "have"}
        words = {word for word, place in self.nouns.items() if not allowed[place]} | FILLERS | verbs
        known = frozenset(filter(self.vocabulary.__contains__, words - {*tokenize(noun.phrase)}))
        search = options.search.model_copy(update={"bs": BEAM})
        (beam,) = self.writer.generate(photo.image, CaptionOptions(search, (noun.phrase,), known))
        simple = [caption for caption in beam if self._is_simple(caption, noun, bank)]
        return sorted(simple, key=lambda x: WORD_PENALTY * len(x.text.split()) - x.score)

    def _is_simple(self, caption: Caption, noun: Noun, bank: NounBank) -> bool:
        """The noun or a person, a few linking words, and a second thing."""
        phrases = [phrase.text for phrase in caption.phrases]
        others = [x.split()[-1] for x in phrases if not x.lower().endswith(noun.bare)]
        if len(others) != 1 or others[0] not in self.nouns or repeats(tokenize(caption.text)):
            return False
        is_person = bank.nouns[self.nouns[others[0]]].kind == "person"
        first, last = phrases[0] if is_person else noun.phrase, phrases[-1]
        links = len(caption.text.split()) - len(f"{first} {last}".split())
        is_framed = caption.text.startswith(first) and caption.text.endswith(last)
        is_said_once = tokenize(caption.text).count(tokenize(noun.bare)[-1]) == 1
        return is_framed and is_said_once and 0 < links <= MOST_LINKING_WORDS


def _says(caption: Caption, noun: Noun) -> bool:
    words = tokenize(caption.text)
    return all(any(x in singulars(word) for word in words) for x in tokenize(noun.bare))


def _plain(noun: Noun, score: float, own: Caption) -> Caption:
    """The noun's own prompt. Its score is the noun's log₂ probability among the bank's."""
    phrase = Phrase(noun.phrase, score, kept=True, used=True)
    sentence = noun.prompt.replace(noun.phrase, noun.phrase.split()[-1])
    unused = (replace(x, used=False) for x in own.candidates if x.text != noun.phrase)
    return Caption(noun.prompt, score, sentence, (phrase,), (phrase, *unused))
