"""The things that an English text says are in a photo, or says are not."""

import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import regex

from phicap.chunking.pair import Span
from phicap.chunking.tagger import bundled_tagger
from phicap.text.function_words import DETERMINERS, FUNCTION_WORDS
from phicap.text.inflection import is_plural, singulars
from phicap.text.tokens import word_places
from phicap.utils.files import BUNDLED

KINDS_FILE = BUNDLED / "nouns" / "word_kinds.json.gz"
SENTENCE = regex.compile(r"(?:[^.!?;:\n]|[.:](?=\d))+")
# The chunker learnt from short captions, and takes "a sink can be seen" for one phrase.
MODAL = regex.compile(r"(?<= )(?:can|could|may|might|will|would) (?:be|also|have)(?= )")
QUANTIFIERS = DETERMINERS | frozenset(
    """
    no any one two three four five six seven eight nine ten several many few multiple various
    numerous both each every all other another more most least only s
    """.split()
)
NO_NOUNS = (FUNCTION_WORDS | QUANTIFIERS).union(
    "itself himself herself themselves whom what something anything everything nobody else".split()
)
SINGULARS = {"people": "person", "feet": "foot", "glasses": "glasses", "shorts": "shorts"}
COLLECTIVES = frozenset("bunch couple flock head herd pack pile sheet stack".split())
"""Before "of", these only count what follows."""
NEGATIONS = frozenset("no without neither nor not never devoid t".split())  # "t" ends "isn't".
# "There is no sign of any people" denies the people, but "a man without a hat on a bench" no bench.
NEGATION_REACHES = (QUANTIFIERS - {"no", "only"}) | frozenset(
    """
    of or sign signs visible wearing holding carrying have has contain include show see seen be
    appear seem to
    """.split()
)
LIST_WORDS = 8


@dataclass(frozen=True)
class Mention:
    """A noun phrase. It has no `noun` if it names nothing to put a box around."""

    text: str
    start: int
    """Its place in the text, in characters."""
    noun: str | None = None
    """In the singular. It may be a compound, such as "teddy bear"."""
    description: str = ""
    """The noun with its adjectives."""
    negated: bool = False


class MentionFinder:
    @cached_property
    def _kinds(self) -> dict[str, str]:
        listed = json.loads(gzip.decompress(KINDS_FILE.read_bytes()))
        return {word: kind for kind, words in listed.items() for word in words}

    def __call__(self, text: str) -> list[Mention]:
        return [x for sentence in SENTENCE.finditer(text) for x in self._in(text, *sentence.span())]

    def _in(self, text: str, start: int, end: int) -> Iterator[Mention]:
        if not (found := [(start + x, start + y) for x, y in word_places(text[start:end])]):
            return
        words, denied_until = [text[x:y].lower() for x, y in found], -1
        gaps = ["", *(text[x:y] for (_, x), (y, _) in pairwise(found))]
        for first, last in self._phrases(words, gaps):
            own = words[first:last]
            inner = own[max((at + 1 for at, x in enumerate(own[:-1]) if x == "of"), default=0) :]
            place = found[first][0]
            written, noun = text[place : found[last - 1][1]], self._noun(inner)
            negated = _is_negated(words, gaps, last - len(inner), denied_until)
            denied_until = last if negated else -1
            # "No other cars" says that there is one.
            if noun is None or (negated and "other" in own):
                yield Mention(written, place)
                continue
            named = [x for x in inner if x not in QUANTIFIERS and not x.isdigit()]
            description = " ".join([*named[: len(named) - len(noun.split())], noun])
            yield Mention(written, place, noun, description, negated)

    def _phrases(self, words: list[str], gaps: Sequence[str]) -> Iterator[Span]:
        """The chunker's, and bare nouns. "A plate of rice" is two, "a group of people" one."""
        sentence = "".join(map("".join, zip(gaps, words, strict=True)))
        units = bundled_tagger().chunk(MODAL.sub("is being", sentence)).units
        edges, after_phrase = accumulate(map(len, units), initial=0), False
        for first, last in pairwise(edges):
            if last - first == 1:
                follows = after_phrase and not gaps[first].strip()
                after_phrase = self._is_bare_noun(words[first], words[first - 1], follows)
                yield from [(first, last)] * after_phrase
                continue
            after_phrase = True
            for at in range(first + 1, last):
                word, before = words[at], words[at - 1]
                is_whole = word == "of" and before not in COLLECTIVES and self._noun([before])
                is_joined = word in ("and", "or") and self._is_bare_noun(before, "of", False)
                if (is_whole or is_joined) and first < at < last - 1:
                    yield first, at
                    first = at + 1
            yield first, self._end(words, first, last)

    def _end(self, words: list[str], first: int, last: int) -> int:
        """The chunker may take in a word too many, as in "a chair nearby"."""
        if self._noun(words[first:last]) or self._tag(words[last - 1]).startswith("NOUN"):
            return last
        return last - bool(self._noun(words[first : last - 1]))

    def _is_bare_noun(self, word: str, before: str, follows_phrase: bool) -> bool:
        """After a phrase, a word such as "skis" is that phrase's verb."""
        tag, kind = self._tag(word), self._kinds.get(self._singular(word))
        if word in NO_NOUNS or kind not in ("things", "ambiguous"):
            return False
        if not tag:
            is_placed = is_plural(word) or before in ("and", "or", "with", "of")
            return kind == "things" or (is_placed and not follows_phrase and word[-3:] != "ing")
        if "VERB" in tag:
            return "NOUN" in tag and not (follows_phrase or word.endswith("ing"))
        return tag.startswith("NOUN")

    def _noun(self, words: Sequence[str]) -> str | None:
        """A word that no list has counts as a thing: most of those are brands and new things."""
        if not words or words[-1] in NO_NOUNS or not words[-1].isalpha():
            return None
        last = self._singular(words[-1])
        if words[1:] and (compound := f"{words[-2]} {last}") in self._kinds:
            return compound
        unlisted = "others" if last.endswith(("ing", "ed", "ly", "est")) else "things"
        return None if self._kinds.get(last, unlisted) == "others" else last

    def _singular(self, word: str) -> str:
        if word in SINGULARS or word.endswith(("ss", "us")):
            return SINGULARS.get(word, word)
        itself, *shorter = singulars(word)
        known = [x for x in (*shorter, itself) if x in self._kinds]
        return min(known, key=lambda x: self._kinds[x] == "others", default=word)

    def _tag(self, word: str) -> str:
        return bundled_tagger().lexicon.get(word, "")


def _is_negated(words: Sequence[str], gaps: Sequence[str], first: int, denied_until: int) -> bool:
    """`denied_until` ends a denied phrase just before, as in "no cars, buses or trucks"."""
    if words[first] == "no":
        return True
    is_listed = "," in gaps[first] and "or" in words[first : first + LIST_WORDS]
    at = first - 1
    while at >= max(0, denied_until) and words[at] in NEGATION_REACHES:
        at -= 1
    if at + 1 == denied_until:
        return is_listed or words[at + 1] == "or"
    is_contraction = at > 0 and words[at - 1].endswith("n") and gaps[at] in ("'", "’")
    return at >= 0 and words[at] in NEGATIONS and (words[at] != "t" or is_contraction)
