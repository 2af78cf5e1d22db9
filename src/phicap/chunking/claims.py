"""What a sentence claims of a photo, before any of it is judged."""

from dataclasses import dataclass, replace

from phicap.chunking.mentions import Mention
from phicap.text.checked import ClaimKind
from phicap.text.inflection import plural


@dataclass(frozen=True)
class Claim:
    kind: ClaimKind
    word: str
    """What is claimed, in its plain form: "dog", "red", "three", "riding", "under" or "night"."""
    thing: str = ""
    """The noun of which it is claimed. A scene that is no place has none."""
    other: str = ""
    """The second noun of a relation or of an action."""
    verb: str = ""
    """The verb that comes with a relation."""
    negated: bool = False
    start: int = 0
    end: int = 0
    """The word lies from `start` to `end` in the caption. It is empty for a bare plural."""
    phrases: tuple[int, ...] = ()
    """The places, among the sentence's phrases, of those that the claim is about."""

    @property
    def text(self) -> str:
        """Returns the claim in words, such as "red car" or "cat under table"."""
        if self.kind == "attribute":
            return f"{self.word} {self.thing}"
        if self.kind == "count":
            return f"{self.word} {self.thing if self.word == 'one' else plural(self.thing)}"
        if self.kind in ("action", "relation"):
            return f"{self.thing} {self.word} {self.other}".strip()
        return f"no {self.word}" if self.negated else self.word

    @property
    def names_a_thing(self) -> bool:
        return self.word == self.thing and self.kind in ("object", "scene")

    @property
    def placeless(self) -> "Claim":
        """Returns the claim without its place in a caption, so that equal claims compare equal."""
        return replace(self, start=0, end=0, phrases=())

    def with_word(self, word: str) -> "Claim":
        return replace(self, word=word, thing=word if self.names_a_thing else self.thing)


@dataclass(frozen=True)
class Sentence:
    written: str
    start: int
    """Where the sentence starts in the caption, in characters."""
    phrases: tuple[Mention, ...]
    claims: tuple[Claim, ...]
    unchecked: tuple[str, ...]
    """The phrases and words that no claim covers, as they are written."""

    @property
    def text(self) -> str:
        return plain_text(self.written)


def plain_text(text: str) -> str:
    """Returns a text in lower case and with single spaces, as the encoders get it."""
    return " ".join(text.lower().split())
