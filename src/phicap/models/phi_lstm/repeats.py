"""These rules say which of an image's phrases may not share a caption. The paper bans none.

Without a ban, Eq. 16's mean rewards saying a likely phrase again: "a man in a blue shirt and
a blue shirt".
Shapes: B images, P kept phrases of an image.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, dropwhile, pairwise, permutations, takewhile

import torch
from torch import Tensor

from phicap.decoding.beam import Hypothesis
from phicap.metrics.faults import repeats
from phicap.models.phi_lstm.settings import BanRepeated
from phicap.text.function_words import FUNCTION_WORDS
from phicap.text.inflection import singulars
from phicap.text.vocabulary import Vocabulary

FRAME = frozenset("a an black and white close up photo picture image of".split())
POINTERS = frozenset("it them him her front top".split())
# "A young boy" and "a little boy" are one boy.
VAGUE = FUNCTION_WORDS | {"young", "little"}
IRREGULAR_PLURALS = {"man": "men", "woman": "women", "child": "children", "person": "people"}
# Rival guesses at one thing, such as its colour, seldom both reach this probability.
LIKELY = math.log2(0.1)


def banned_after(
    kept: list[list[Hypothesis]], last_words_BP: Tensor, ban: BanRepeated, vocabulary: Vocabulary
) -> Tensor:
    """Returns whether a caption with the first phrase may not take the second, as (B, P, P)."""
    banned_BPP = last_words_BP[:, :, None] == last_words_BP[:, None]
    if ban == "nothing":
        return torch.zeros_like(banned_BPP)
    if ban == "phrase":
        return banned_BPP & torch.eye(banned_BPP.shape[1]).to(banned_BPP)
    if ban == "entity":
        allowed = []
        for image, phrases in enumerate(kept):
            allowed += [(image, *pair) for pair in two_entities(phrases, vocabulary)]
        banned_BPP[last_words_BP.new_tensor(allowed).view(-1, 3).unbind(1)] = False
    return banned_BPP


def two_entities(phrases: list[Hypothesis], vocabulary: Vocabulary) -> Iterator[tuple[int, int]]:
    """Yields the places of two phrases that end alike and yet name two things.

    "A black dog" and "a brown dog" are such a pair. Their words must tell them apart, and the image
    must show more than one: its phrases have the plural too, or both of these are likely.
    """
    words = [vocabulary.decode(phrase.ids).lower().split() for phrase in phrases]
    by_noun = defaultdict(list)
    for place, phrase in enumerate(words):
        # Phrases with "of" are left out, since "a group of people" is "a crowd of people".
        if len(phrase) > 1 and "of" not in phrase:
            by_noun[phrase[-1]].append(place)
    last_words = {phrase[-1] for phrase in words if phrase}
    for noun, places in by_noun.items():
        has_plural = bool({f"{noun}s", f"{noun}es", IRREGULAR_PLURALS.get(noun)} & last_words)
        shown = [place for place in places if has_plural or phrases[place].log_prob >= LIKELY]
        for first, second in permutations(shown, 2):
            if _contrast(words[first], words[second]):
                yield first, second


def repeats_a_noun(units: Sequence[Sequence[str]]) -> bool:
    """Returns whether a caption names one thing twice, as in "a vase with a vase of flowers".

    "A pizza on a pizza pan" names two things, and so is no repeat.
    """
    # A head is a word that comes before "of" or ends its unit.
    heads = []
    for unit in units:
        heads += [word for word, following in pairwise([*unit, "of"]) if following == "of"]
    for words in (heads, *units):
        forms = [set(singulars(word)) for word in words if word not in FUNCTION_WORDS]
        if any(first & second for first, second in combinations(forms, 2)):
            return True
    return repeats(list(chain.from_iterable(units)))


def lacks_a_noun(units: Sequence[Sequence[str]]) -> bool:
    """Returns whether a caption lacks a noun that it needs, as in "a cat on top of it".

    It also lacks one if it treats a close-up as a thing that can sit, or be sat in.
    """
    words = list(chain.from_iterable(units))
    unframed = dropwhile(FRAME.issuperset, units)
    phrase_places = [place for place, unit in enumerate(unframed) if len(unit) > 1]
    has_only_a_subject = phrase_places == [0]
    points_nowhere = has_only_a_subject and "with" not in words and words[-1] in POINTERS
    is_framed = "of" in takewhile(FRAME.__contains__, words)
    has_verb = any(
        word in ("is", "are") and previous not in ("that", "who")
        for previous, word in pairwise(words)
    )
    has_late_close_up = ("close", "up") in pairwise(words[2:])
    return points_nowhere or (is_framed and has_verb) or has_late_close_up


def _contrast(first: list[str], second: list[str]) -> bool:
    if second[0] == "another" and first[0] != "another":
        return True
    first_modifiers = set(first[:-1]) - VAGUE
    second_modifiers = set(second[:-1]) - VAGUE
    if not (first_modifiers and second_modifiers):
        return False
    return first_modifiers.isdisjoint(second_modifiers)
