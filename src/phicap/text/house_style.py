"""A house style is the frame, the letter case and the last mark that a user's captions share.

In "ACME photo: A dog runs. People: no.", the body is "A dog runs", and the rest is the frame. A
model learns and writes only bodies, so the frame takes nothing from what it already knows.
"""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from phicap.utils.settings import Settings

Case = Literal["plain", "sentence", "title", "upper"]
Slot = tuple[str, ...]
"""These are the texts that may stand at one place of the frame, the commonest first."""
WORD = re.compile(r"\w+")
FIRST_LETTER = re.compile(r"(?<!\S)\w")
LAST_MARKS = ".!? \t\n"


def without_last_mark(text: str) -> str:
    return text.strip().rstrip(LAST_MARKS)


def peel(text: str, slot: Slot, at_end: bool) -> tuple[str, str]:
    """Returns the rest of a text, and the slot's longest text at that end, or "" if none fits."""
    fits = text.endswith if at_end else text.startswith
    found = max(filter(fits, slot), key=len, default="")
    return text.removesuffix(found) if at_end else text.removeprefix(found), found


class HouseStyle(Settings):
    openings: tuple[Slot, ...] = ()
    closings: tuple[Slot, ...] = ()
    """Both are listed from the outside in, so the closings run from the caption's end."""
    last_mark: str = ""
    case: Case = "plain"
    spellings: dict[str, str] = Field(default_factory=dict)
    """These words have capitals wherever they stand, as names do."""
    takes_a_noun: bool = False
    """If this is true, a noun with its article makes a whole body, as in "ACME photo: A goose"."""

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.openings + self.closings

    def split(self, caption: str) -> tuple[str, list[str]]:
        """Returns a caption's body, and what it has in each slot. That is "" where nothing fits."""
        body = without_last_mark(caption)
        found = []
        for place, slot in enumerate(self.slots):
            body, text = peel(body, slot, at_end=place >= len(self.openings))
            found.append(text)
        return body, found

    def body(self, caption: str) -> str:
        """A caption that is nothing but frame stays whole, since a model needs a word to learn."""
        return self.split(caption)[0].strip() or caption

    def written(self, body: str, chosen: Sequence[str]) -> str:
        """Returns a body in this style. `chosen` has a text for each slot."""
        count = len(self.openings)
        parts = [*chosen[:count], self._cased(without_last_mark(body)), *reversed(chosen[count:])]
        return "".join(parts) + self.last_mark

    def _cased(self, body: str) -> str:
        if self.case == "upper":
            return body.upper()
        if self.case == "title":
            body = FIRST_LETTER.sub(lambda letter: letter[0].upper(), body)
        body = WORD.sub(lambda word: self.spellings.get(word[0].lower(), word[0]), body)
        return body[:1].upper() + body[1:] if self.case == "sentence" else body
