"""A noun with its modifiers, and the caption that they make: "two red boats on a beach"."""

from dataclasses import dataclass
from itertools import dropwhile
from typing import Literal, NamedTuple

from phicap.text.function_words import DETERMINERS, is_content_word
from phicap.text.inflection import is_plural, plural, singulars, with_article
from phicap.text.tokens import tokenize

Kind = Literal["medium", "handling", "count", "quality", "place"]
"""Examples are "a drawing of", "holding", "two", "red" and "on a beach"."""
PLAIN_MEDIUM = "a photo of"
HEAPS = ("a bunch of", "a pile of")
HANDLER = "a person"  # The photo is not asked for anyone's age or gender.


class Modifier(NamedTuple):
    kind: Kind
    text: str


@dataclass(frozen=True)
class Description:
    noun: str
    """The noun includes its article, if it takes one."""
    modifiers: tuple[Modifier, ...] = ()

    def takes(self, modifier: Modifier) -> bool:
        """Says whether the modifier would add something new, and leave the grammar whole."""
        if self._of_kind(modifier.kind):
            return False
        said = " ".join([self.noun, *(each.text for each in self.modifiers)])
        if _stems(said) & _stems(modifier.text):
            return False
        if modifier.kind in ("count", "quality") and self._is_name:
            return False
        if modifier.kind != "count" or self._is_countable:
            return True
        # "A pair of scissors" and "a bunch of broccoli" are English. "Two broccoli" is not.
        return modifier.text.endswith(" of") if is_plural(self.noun) else modifier.text in HEAPS

    def with_modifier(self, modifier: Modifier) -> "Description":
        return Description(self.noun, (*self.modifiers, modifier))

    @property
    def noun_phrase(self) -> str:
        """Returns the noun with its count and its quality."""
        count = self._of_kind("count")
        quality = self._of_kind("quality")
        if not self._is_countable:
            return _joined(count, quality, self.noun)
        bare = self.noun.partition(" ")[2]
        if count:
            return _joined(count, quality, plural(bare))
        return with_article(f"{quality} {bare}") if quality else self.noun

    @property
    def phrases(self) -> list[tuple[str, Modifier | None]]:
        """Returns the text's noun phrases in order, each with the modifier that brought it."""
        phrases: list[tuple[str, Modifier | None]] = [(self.noun_phrase, None)]
        for modifier in self.modifiers:
            if modifier.kind == "handling":
                phrases.insert(0, (HANDLER, modifier))
            elif modifier.kind == "place":
                place = " ".join(dropwhile(_is_preposition, modifier.text.split()))
                phrases.append((place, modifier))
        return phrases

    @property
    def has_person(self) -> bool:
        return bool(self._of_kind("handling"))

    @property
    def text(self) -> str:
        handling = self._of_kind("handling")
        return _joined(
            self._of_kind("medium"),
            handling and f"{HANDLER} {handling}",
            self.noun_phrase,
            self._of_kind("place"),
        )

    @property
    def prompt(self) -> str:
        """Returns the text as SigLIP gets it, which always starts with a medium."""
        return self.text if self._of_kind("medium") else f"{PLAIN_MEDIUM} {self.text}"

    @property
    def _is_countable(self) -> bool:
        return self.noun.lower().startswith(("a ", "an "))

    @property
    def _is_name(self) -> bool:
        """Says whether the noun is one particular thing, as "Big Ben" and "my boat" are."""
        first = self.noun.split()[0]
        return not self._is_countable and (first.lower() in DETERMINERS or not first.islower())

    def _of_kind(self, kind: Kind) -> str:
        return next((each.text for each in self.modifiers if each.kind == kind), "")


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _is_preposition(word: str) -> bool:
    return word not in DETERMINERS and not is_content_word(word)


def _stems(text: str) -> set[str]:
    return {stem for word in filter(is_content_word, tokenize(text)) for stem in singulars(word)}
