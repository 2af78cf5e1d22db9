"""Which of an image's phrases may not share a caption. The paper bans none.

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
    """(B, P, P): whether a caption that has the first phrase may no longer take the second."""
    banned_BPP = last_words_BP[:, :, None] == last_words_BP[:, None]
    if ban == "nothing":
        return torch.zeros_like(banned_BPP)
    if ban == "phrase":
        return banned_BPP & torch.eye(banned_BPP.shape[1]).to(banned_BPP)
    if ban == "entity":
        allowed = [
            (image, *pair)
            for image, phrases in enumerate(kept)
            for pair in two_entities(phrases, vocabulary)
        ]
        banned_BPP[last_words_BP.new_tensor(allowed).view(-1, 3).unbind(1)] = False
    return banned_BPP


def two_entities(phrases: list[Hypothesis], vocabulary: Vocabulary) -> Iterator[tuple[int, int]]:
    """The places of phrases that end alike and yet name two things: "a black dog", "a brown dog".

    Their words must tell them apart, and the image must show more than one: its phrases have the
    plural too, or both of these are likely.
    """
    words = [vocabulary.decode(phrase.ids).lower().split() for phrase in phrases]
    by_noun = defaultdict(list)
    for place, phrase in enumerate(words):
        if len(phrase) > 1 and "of" not in phrase:  # A group of people is a crowd of people.
            by_noun[phrase[-1]].append(place)
    last_words = {phrase[-1] for phrase in words if phrase}
    for noun, places in by_noun.items():
        has_plural = bool({f"{noun}s", f"{noun}es", IRREGULAR_PLURALS.get(noun)} & last_words)
        shown = [x for x in places if has_plural or phrases[x].log_prob >= LIKELY]
        yield from ((x, y) for x, y in permutations(shown, 2) if _contrast(words[x], words[y]))


def repeats_a_noun(units: Sequence[Sequence[str]]) -> bool:
    """As in "a vase with a vase of flowers". "A pizza on a pizza pan" names two things."""
    heads = [x for unit in units for x, y in pairwise([*unit, "of"]) if y == "of"]
    for words in (heads, *units):
        forms = [set(singulars(word)) for word in words if word not in FUNCTION_WORDS]
        if any(x & y for x, y in combinations(forms, 2)):
            return True
    return repeats(list(chain.from_iterable(units)))


def lacks_a_noun(units: Sequence[Sequence[str]]) -> bool:
    """As in "a cat on top of it". Nor is a close-up a thing that can sit, or be sat in."""
    words, named = list(chain.from_iterable(units)), list(dropwhile(FRAME.issuperset, units))
    is_alone = [len(x) > 1 for x in named] == [True] + [False] * (len(named) - 1)
    points_nowhere = is_alone and "with" not in words and words[-1] in POINTERS
    is_framed = "of" in takewhile(FRAME.__contains__, words)
    has_verb = any(y in ("is", "are") and x not in ("that", "who") for x, y in pairwise(words))
    return points_nowhere or (is_framed and has_verb) or ("close", "up") in pairwise(words[2:])


def _contrast(first: list[str], second: list[str]) -> bool:
    if second[0] == "another" != first[0]:
        return True
    before, after = set(first[:-1]) - VAGUE, set(second[:-1]) - VAGUE
    return bool(before and after) and before.isdisjoint(after)
