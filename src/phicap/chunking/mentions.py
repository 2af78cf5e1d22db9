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
"""Nouns that, before "of", only count what follows and name no thing of their own."""
NEGATIONS = frozenset("no without neither nor not never devoid t".split())  # "t" ends "isn't".
# "There is no sign of any people" denies the people, but "a man without a hat on a bench" no bench.
NEGATION_REACHES = (QUANTIFIERS - {"no", "only"}) | frozenset(
    """
    of or sign signs visible wearing holding carrying have has contain include show see seen be
    appear seem to
    """.split()
)
LIST_WORDS = 8
"""How many words ahead to look for the "or" that closes a list of denied things."""


@dataclass(frozen=True)
class Mention:
    """A noun phrase of a text. Its `noun` is None if it names nothing to put a box around."""

    text: str
    start: int
    """Where the phrase starts in the text, in characters."""
    noun: str | None = None
    """The head noun, in the singular. It may be a compound, such as "teddy bear"."""
    description: str = ""
    """The noun with its adjectives."""
    negated: bool = False


class MentionFinder:
    """Called with a text, returns its noun phrases in order, as `Mention`s."""

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """Returns the kind of each listed word: "things", "ambiguous" or "others"."""
        words_by_kind = json.loads(gzip.decompress(KINDS_FILE.read_bytes()))
        return {word: kind for kind, words in words_by_kind.items() for word in words}

    def __call__(self, text: str) -> list[Mention]:
        mentions: list[Mention] = []
        for sentence in SENTENCE.finditer(text):
            mentions += self.in_sentence(text, sentence.start(), sentence.end())
        return mentions

    def in_sentence(self, text: str, start: int, end: int) -> Iterator[Mention]:
        """Yields the mentions of the sentence `text[start:end]`."""
        places = [(start + left, start + right) for left, right in word_places(text[start:end])]
        if not places:
            return
        words = [text[left:right].lower() for left, right in places]
        gaps = ["", *(text[left:right] for (_, left), (right, _) in pairwise(places))]
        denied_until = -1
        for first, last in self._phrases(words, gaps):
            phrase = words[first:last]
            inner = _after_last_of(phrase)
            place = places[first][0]
            written = text[place : places[last - 1][1]]
            noun = self._noun(inner)
            negated = _is_negated(words, gaps, last - len(inner), denied_until)
            denied_until = last if negated else -1
            # "No other cars" says that there is one.
            if noun is None or (negated and "other" in phrase):
                yield Mention(written, place)
                continue
            naming = [word for word in inner if word not in QUANTIFIERS and not word.isdigit()]
            adjectives = naming[: len(naming) - len(noun.split())]
            yield Mention(written, place, noun, " ".join([*adjectives, noun]), negated)

    def _phrases(self, words: list[str], gaps: Sequence[str]) -> Iterator[Span]:
        """Yields the spans of the chunker's phrases, and of nouns that stand alone."""
        sentence = "".join(gap + word for gap, word in zip(gaps, words, strict=True))
        units = bundled_tagger().chunk(MODAL.sub("is being", sentence)).units
        edges = accumulate(map(len, units), initial=0)
        after_phrase = False
        for first, last in pairwise(edges):
            if last - first == 1:
                follows_phrase = after_phrase and not gaps[first].strip()
                after_phrase = self._is_bare_noun(words[first], words[first - 1], follows_phrase)
                if after_phrase:
                    yield first, last
            else:
                after_phrase = True
                yield from self._things_in(words, gaps, first, last)

    def _things_in(
        self, words: list[str], gaps: Sequence[str], first: int, last: int
    ) -> Iterator[Span]:
        """Cuts a phrase into its things. "A plate of rice" is two, "a group of people" one."""
        for at in range(first + 1, last):
            word = words[at]
            before = words[at - 1]
            is_whole = word == "of" and before not in COLLECTIVES and self._noun([before])
            is_joined = word in ("and", "or") and self._is_bare_noun(before, "of", False)
            if (is_whole or is_joined) and first < at < last - 1:
                yield first, at
                first = at + 1
            elif "," in gaps[at] and at > first and self._is_listed_thing(before):
                yield first, at
                first = at
        yield first, self._end(words, first, last)

    def _is_listed_thing(self, word: str) -> bool:
        """Says whether a word before a comma ends an item, as in "one banana, oranges"."""
        is_thing = self._kinds.get(self.singular(word)) == "things"
        return is_thing and "ADJ" not in self.tag(word)

    def _end(self, words: list[str], first: int, last: int) -> int:
        """Returns a phrase's end. The chunker may take a word too many, as in "a chair nearby"."""
        if self._noun(words[first:last]) or self.tag(words[last - 1]).startswith("NOUN"):
            return last
        return last - 1 if self._noun(words[first : last - 1]) else last

    def _is_bare_noun(self, word: str, before: str, follows_phrase: bool) -> bool:
        """Says whether a word that is in no phrase names a thing.

        Straight after a phrase, a word such as "skis" is that phrase's verb.
        """
        tag = self.tag(word)
        kind = self._kinds.get(self.singular(word))
        if word in NO_NOUNS or kind not in ("things", "ambiguous"):
            return False
        may_be_verb = follows_phrase or word.endswith("ing")
        if not tag:
            is_placed = is_plural(word) or before in ("and", "or", "with", "of")
            return kind == "things" or (is_placed and not may_be_verb)
        if "VERB" in tag:
            return "NOUN" in tag and not may_be_verb
        return tag.startswith("NOUN")

    def _noun(self, words: Sequence[str]) -> str | None:
        """Returns, in the singular, the thing that `words` end in, or None if it is no thing.

        A word that no list has counts as a thing, because most of those are brands and new things.
        """
        if not words or words[-1] in NO_NOUNS or not words[-1].isalpha():
            return None
        last = self.singular(words[-1])
        if len(words) > 1:
            compound = f"{words[-2]} {last}"
            if compound in self._kinds:
                return compound
        unlisted_kind = "others" if last.endswith(("ing", "ed", "ly", "est")) else "things"
        return None if self._kinds.get(last, unlisted_kind) == "others" else last

    def singular(self, word: str) -> str:
        """Returns a word's singular, preferring a listed form that can name a thing."""
        if word in SINGULARS or word.endswith(("ss", "us")):
            return SINGULARS.get(word, word)
        itself, *shorter = singulars(word)
        listed = [form for form in (*shorter, itself) if form in self._kinds]
        return min(listed, key=lambda form: self._kinds[form] == "others", default=word)

    def tag(self, word: str) -> str:
        """Returns a word's usual parts of speech, or "" if the chunker does not know it."""
        return bundled_tagger().lexicon.get(word, "")


def _after_last_of(phrase: list[str]) -> list[str]:
    """Returns what follows the last "of" inside a phrase, or all of a phrase that has none."""
    starts = [at + 1 for at, word in enumerate(phrase[:-1]) if word == "of"]
    return phrase[max(starts, default=0) :]


def _is_negated(words: Sequence[str], gaps: Sequence[str], first: int, denied_until: int) -> bool:
    """Says whether the sentence denies the phrase that starts at `first`.

    `denied_until` is the end of the phrase before it if that was denied, and otherwise -1. A denial
    carries on through a list, as in "no cars, buses or trucks".
    """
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
