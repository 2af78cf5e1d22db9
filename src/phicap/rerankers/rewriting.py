"""The two ways in which a noun of the bank becomes a caption.

It takes the place of a phrase in one of the model's sentences, or it is described on its own.
Shapes: N nouns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from scipy.special import log_expit
from torch import Tensor

from phicap.inputs.noun_bank import Noun, NounBank
from phicap.rerankers.describer import Described
from phicap.text.caption import Caption, Phrase
from phicap.text.inflection import is_plural, singulars
from phicap.text.tokens import tokenize

LEAST_LIKENESS = 0.3
LEAST_SUPPORT = 1.0
"""A sentence's other nouns lie so many deviations above the photo's mean cosine with the bank."""
# A model with nothing to say about a strange photo runs on with these.
FILLERS = frozenset({"close", "it", "that", "there"})


def says(text: str, noun: Noun) -> bool:
    words = tokenize(text)
    return all(any(x in singulars(word) for word in words) for x in tokenize(noun.bare))


def with_noun(
    caption: Caption, bank: NounBank, noun: int, nats: float, support_N: Tensor
) -> Caption | None:
    """Puts the noun in place of the phrase that is most like it: "a bird" becomes "a goose".

    Returns None if no phrase is like it, or if the photo does not support all the other phrases.
    """
    old = _replaceable(caption, bank, noun, support_N)
    if old is None:
        return None
    new = _used(bank.nouns[noun].phrase, nats)
    phrases = [new if phrase is old else phrase for phrase in caption.phrases]
    text = f" {caption.text} ".replace(f" {old.text} ", f" {new.text} ", 1).strip()
    return _rewritten(caption, text, phrases)


def as_caption(described: Described, nats: float, own: Caption, is_framed: bool) -> Caption:
    """Returns a description as a caption. Its candidates tell what else was proposed.

    A noun alone is no sentence, so it gets "a photo of", unless a house style frames it.
    """
    description = described.description
    text = description.text if description.modifiers or is_framed else description.prompt
    # The log-odds that a modifier is true are taken to be its gain.
    scores = {each.modifier: float(log_expit(each.gain)) for each in described.checked}
    phrases = [
        _used(phrase, scores[modifier] if modifier else nats)
        for phrase, modifier in description.phrases
    ]
    refused = [
        Phrase(modifier.text, score / math.log(2), kept=False, used=False)
        for modifier, score in scores.items()
        if modifier not in description.modifiers
    ]
    caption = replace(own, score=nats / math.log(2), candidates=(*own.candidates, *refused))
    return _rewritten(caption, text, phrases)


def as_picture(noun: Noun, nats: float, own: Caption) -> Caption:
    """Returns the caption of an image that is no photo, such as "a page of text"."""
    phrase = _used(noun.phrase, nats)
    return _rewritten(replace(own, score=phrase.score), noun.phrase, [phrase])


def _used(text: str, nats: float) -> Phrase:
    return Phrase(text, nats / math.log(2), kept=True, used=True)


def _replaceable(caption: Caption, bank: NounBank, noun: int, support_N: Tensor) -> Phrase | None:
    found = (bank.find(phrase.text.split()[-1]) for phrase in caption.phrases)
    heads = {x: at for x, at in zip(caption.phrases, found, strict=True) if at is not None}
    is_known = len(heads) == len(caption.phrases)
    if not is_known or FILLERS & {*tokenize(caption.text)} or says(caption.text, bank.nouns[noun]):
        return None
    wants_plural = is_plural(bank.nouns[noun].phrase)
    likenesses = {
        phrase: bank.likeness(at, noun)
        for phrase, at in heads.items()
        if bank.nouns[at].kind == "thing" and is_plural(phrase.text) == wants_plural
    }
    best = max(likenesses, key=likenesses.__getitem__, default=None)
    if best is None or likenesses[best] < LEAST_LIKENESS:
        return None
    others = [at for phrase, at in heads.items() if phrase is not best]
    return best if all(support_N[at] >= LEAST_SUPPORT for at in others) else None


def _rewritten(caption: Caption, text: str, phrases: Sequence[Phrase]) -> Caption:
    sentence = f" {text} "
    candidates = {phrase.text: replace(phrase, used=False) for phrase in caption.candidates}
    for phrase in phrases:
        sentence = sentence.replace(f" {phrase.text} ", f" {phrase.text.split()[-1]} ", 1)
        candidates[phrase.text] = phrase
    ranked = tuple(sorted(candidates.values(), key=lambda phrase: -phrase.score))
    return Caption(text, caption.score, sentence.strip(), tuple(phrases), ranked)
