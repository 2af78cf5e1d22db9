"""Teaches a pretrained shrink to copy nouns that no training caption has.

A swell names only what its training captions name, so a shrink could learn to write only those
words. So in some training images, one noun gives way to a random noun of the noun bank, in the
phrases and in the captions alike. The shrink can then get it right only by copying.
"""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self

from phicap.inputs.noun_bank import read_nouns
from phicap.text.function_words import is_content_word
from phicap.text.inflection import article
from phicap.text.tokens import tokenize

PHRASES_SEARCHED = 3  # The noun comes from an image's first few phrases, which name its subject.


class NounSwap(NamedTuple):
    old: str
    new: str

    @classmethod
    def draw(
        cls, phrases: Sequence[str], captions: Sequence[str], rng: random.Random
    ) -> Self | None:
        """Picks a noun that one of the phrases shares with most of the captions, if any does."""
        words_of_captions = [set(tokenize(caption)) for caption in captions]
        shared = []
        for phrase in phrases[:PHRASES_SEARCHED]:
            for noun in _head_nouns(phrase):
                mentions = sum(noun in words for words in words_of_captions)
                if 2 * mentions > len(captions):
                    shared.append(noun)
        if not shared:
            return None
        return cls(rng.choice(shared), rng.choice(_countable_nouns()))

    def applied_to(self, text: str) -> str:
        """Returns the text with the new noun for the old, and with the article that suits it."""
        pattern = rf"\b(an? )?{re.escape(self.old)}\b"
        return re.sub(pattern, self._replacement, text, flags=re.IGNORECASE)

    def _replacement(self, found: re.Match[str]) -> str:
        has_article = found[1] is not None
        words = f"{article(self.new)} {self.new}" if has_article else self.new
        return words.capitalize() if found[0][0].isupper() else words


def _head_nouns(phrase: str) -> Iterator[str]:
    """Yields the bank's nouns that end a noun phrase: "dog" in "a toy dog lying on its side"."""
    for word, following in pairwise([*tokenize(phrase), ""]):
        ends_noun_phrase = not is_content_word(following) or following.endswith("ing")
        if ends_noun_phrase and is_content_word(word) and word in _known_nouns():
            yield word


@cache
def _countable_nouns() -> list[str]:
    """Returns the bank's nouns that take "a" or "an", without that article."""
    return [noun.bare for noun in read_nouns() if noun.phrase.startswith(("a ", "an "))]


@cache
def _known_nouns() -> frozenset[str]:
    return frozenset(_countable_nouns())
