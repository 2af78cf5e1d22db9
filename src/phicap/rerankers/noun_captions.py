"""Gives a text that names a noun of the bank the phrases and candidates which explain it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from scipy.special import log_expit

from phicap.inputs.noun_bank import Noun
from phicap.rerankers.describer import Described
from phicap.text.caption import Caption, Phrase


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


def with_noun_as_phrase(caption: Caption, noun: Noun, nats: float) -> Caption:
    """The model may have spelled the noun out word by word. As a phrase, it gets a box."""
    others = [phrase for phrase in caption.phrases if phrase.text not in noun.phrase]
    if not any(noun.phrase in phrase.text for phrase in others):
        others.append(_used(noun.phrase, nats))
    phrases = sorted(others, key=lambda phrase: caption.text.find(phrase.text))
    return _rewritten(caption, caption.text, phrases)


def _used(text: str, nats: float) -> Phrase:
    return Phrase(text, nats / math.log(2), kept=True, used=True)


def _rewritten(caption: Caption, text: str, phrases: Sequence[Phrase]) -> Caption:
    sentence = f" {text} "
    candidates = {phrase.text: replace(phrase, used=False) for phrase in caption.candidates}
    for phrase in phrases:
        sentence = sentence.replace(f" {phrase.text} ", f" {phrase.text.split()[-1]} ", 1)
        candidates[phrase.text] = phrase
    ranked = tuple(sorted(candidates.values(), key=lambda phrase: -phrase.score))
    return Caption(text, caption.score, sentence.strip(), tuple(phrases), ranked)
