"""From a Universal Dependencies parse to an AS-NPs pair (paper, section V-A)."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from phicap.chunking.pair import Pair, Span
from phicap.text.tokens import gaps, tokenize

NOMINAL_TAGS = {"NOUN", "PROPN", "PRON", "NUM"}
BEFORE_NOUN = {"det", "det:predet", "nummod", "amod", "compound", "nmod:poss"}
AFTER_NOUN = {"nummod", "compound", "flat"}  # "number 5", "Golden Gate"
# A modifier brings along its own dependents on the left ("dimly lit", "snow covered"), except those
# with these relations.
OUTSIDE_MODIFIER = {"case", "cc", "mark", "punct"}
PREPOSITIONS = [
    tuple(f"{words} of".split())
    for words in (
        *("in front", "in back", "on top", "in place", "in search", "in spite", "by means"),
        *("to the left", "to the right", "on the left", "on the right"),
    )
]


class Word(NamedTuple):
    text: str
    tag: str
    """Its universal part of speech."""
    head: int
    """Its governor's position, from 0. A root is its own governor."""
    relation: str


def pair_from_parse(caption: str, parse: Sequence[Word]) -> Pair:
    return pair_from_spans(caption, [word.text for word in parse], _Tree(parse).phrases())


def pair_from_spans(caption: str, words: Sequence[str], spans: Sequence[Span]) -> Pair:
    """Chunks `caption` by spans of a parser's `words`, which it may have cut its own way."""
    tokens = tokenize(caption)
    # Both cuts have the same letters, so letters counted from the start link them.
    token_starts = list(accumulate(map(len, tokens), initial=0))[:-1]
    word_starts = accumulate((len("".join(tokenize(word))) for word in words), initial=0)
    token_at = [bisect_left(token_starts, start) for start in word_starts]
    token_spans = [(token_at[start], token_at[end]) for start, end in spans]
    hyphens = {index for index, gap in enumerate(gaps(caption)) if gap == "-"}
    return Pair.from_spans(tokens, _whole_words(token_spans, hyphens))


def in_prepositions(words: Sequence[str]) -> set[int]:
    """Returns the positions inside prepositions such as "in front of", which are no phrases."""
    positions: set[int] = set()
    for end, word in enumerate(words, 1):
        if word != "of":
            continue
        for preposition in PREPOSITIONS:
            start = end - len(preposition)
            if tuple(words[max(0, start) : end]) == preposition:
                positions.update(range(start, end))
    return positions


def _whole_words(spans: list[Span], hyphens: set[int]) -> list[Span]:
    """Widens the spans to whole hyphenated words, and merges those that then overlap.

    Parsers that split at hyphens sometimes end a phrase inside "t-shirt".
    """
    whole: list[Span] = []
    for start, end in spans:
        while start in hyphens:
            start -= 1
        while end in hyphens:
            end += 1
        if whole and start < whole[-1][1]:
            start = whole.pop()[0]
        whole.append((start, end))
    return whole


class _Tree:
    """A parse, with the dependents that stand `before` and `after` each word."""

    def __init__(self, words: Sequence[Word]) -> None:
        self.words = words
        self.texts = tuple(word.text.lower() for word in words)
        self.before: list[list[int]] = [[] for _ in words]
        self.after: list[list[int]] = [[] for _ in words]
        for index, word in enumerate(words):
            if index < word.head:
                self.before[word.head].append(index)
            elif index > word.head:
                self.after[word.head].append(index)
        self.in_preposition = in_prepositions(self.texts)

    def phrases(self) -> list[Span]:
        """Returns the longest runs of words that the selected relations hold together."""
        nouns = filter(self._is_noun, range(len(self.words)))
        spans = [(self._start(noun), self._end(noun)) for noun in nouns]
        longest: list[Span] = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end - start > 1 and (not longest or start >= longest[-1][1]):
                longest.append((start, end))
        return longest

    def _is_noun(self, index: int) -> bool:
        children = self.before[index] + self.after[index]
        return index not in self.in_preposition and (
            self.words[index].tag in NOMINAL_TAGS
            or any(self.words[child].relation in ("det", "nmod") for child in children)
        )

    def _start(self, noun: int) -> int:
        """Returns the start of a noun's phrase, which is that of its first modifier.

        All that lies between there and the noun is in the phrase, joined adjectives included.
        """
        modifiers = (
            child for child in self.before[noun] if self.words[child].relation in BEFORE_NOUN
        )
        return min(map(self._modifier_start, modifiers), default=noun)

    def _modifier_start(self, index: int) -> int:
        inside = (
            child
            for child in self.before[index]
            if self.words[child].relation not in OUTSIDE_MODIFIER
        )
        return min(map(self._modifier_start, inside), default=index)

    def _end(self, noun: int, after_of: bool = False) -> int:
        """Returns the position after a noun's phrase. `after_of` says that it follows "of"."""
        end = noun + 1
        for child in self.after[noun]:
            relation = self.words[child].relation
            start = self._start(child)
            if start < end:
                continue
            by_of = relation == "nmod" and self.texts[end:start] == ("of",)
            # The paper's parser carries "of" over to conjuncts: "a group of men and women".
            joined = all(word.relation in ("cc", "punct") for word in self.words[end:start])
            by_and = after_of and relation == "conj" and joined and self._is_noun(child)
            if relation in AFTER_NOUN and start == end:
                end = self._end(child)
            elif by_of or by_and:
                end = self._end(child, after_of=True)
        return end
