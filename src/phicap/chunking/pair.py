"""A caption as the paper's AS-NPs pair."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from sys import intern

USUAL_PHRASE = 4
Span = tuple[int, int]
"""Token positions: the first, and one past the last."""
Units = tuple[tuple[int, ...], ...]
"""A pair in word ids."""


@dataclass(frozen=True, slots=True)
class Pair:
    """A caption in units. A unit of two words or more is a noun phrase."""

    units: tuple[tuple[str, ...], ...]
    text: str = field(default="", repr=False, compare=False)
    """As it was written, for a model that has its own tokenizer."""

    @classmethod
    def from_spans(cls, tokens: Sequence[str], spans: Iterable[Span] = ()) -> "Pair":
        """Groups `tokens` by `spans`, which must not overlap."""
        ends = {start: end for start, end in spans if end > start}
        units, start = [], 0
        while start < len(tokens):
            end = ends.get(start, start + 1)
            units.append(tuple(tokens[start:end]))
            start = end
        return cls(tuple(units))

    @property
    def tokens(self) -> list[str]:
        return [word for unit in self.units for word in unit]

    @property
    def sentence(self) -> str:
        """The abbreviated sentence: each phrase is replaced by its last word."""
        return " ".join(unit[-1] for unit in self.units)

    @property
    def phrases(self) -> list[str]:
        return [" ".join(unit) for unit in self.units if len(unit) > 1]

    @property
    def spans(self) -> list[Span]:
        spans, start = [], 0
        for unit in self.units:
            if len(unit) > 1:
                spans.append((start, start + len(unit)))
            start += len(unit)
        return spans

    def retokenized(self, tokens: Sequence[str], widths: Sequence[int]) -> "Pair":
        """In other tokens, whose `widths` say how many of these each holds.

        One that holds several joins the longest of their units. Punctuation holds none, and is a
        unit of its own unless it stands inside a phrase.
        """
        owners = [place for place, unit in enumerate(self.units) for _ in unit]
        units: list[list[str]] = []
        at, last = 0, None
        for token, width in zip(tokens, widths, strict=True):
            if width > 1:
                owner: int | None = max(owners[at : at + width], key=lambda x: len(self.units[x]))
            else:
                owner = owners[at] if width or owners[at : at + 1] == [last] else None
            if owner is None or owner != last:
                units.append([])
            units[-1].append(intern(token))
            at, last = at + width, owner
        return Pair(tuple(map(tuple, units)))

    def keeping(self, keep: Callable[[str], bool]) -> "Pair":
        """Without the words that fail `keep`. A phrase cut to one word is a plain word."""
        units = (tuple(filter(keep, unit)) for unit in self.units)
        return Pair(tuple(unit for unit in units if unit))


def phrases_of(captions: Sequence[Units]) -> tuple[list[tuple[int, ...]], list[int]]:
    """All phrases of a batch, and the caption that each is from."""
    owned = [(unit, row) for row, units in enumerate(captions) for unit in units if len(unit) > 1]
    return [phrase for phrase, _ in owned], [row for _, row in owned]


def abbreviated(captions: Sequence[Units]) -> list[list[int]]:
    """In each caption, a phrase is replaced by its last word."""
    return [[unit[-1] for unit in units] for units in captions]


def few_phrases(pairs: Sequence[Pair]) -> str | None:
    """A warning, unless the captions have phrases as English ones do.

    Of a language that it does not know, a chunker makes no phrase, or one of a whole sentence.
    """
    phrased = sum(any(1 < len(unit) <= USUAL_PHRASE for unit in pair.units) for pair in pairs)
    if 2 * phrased >= len(pairs):
        return None
    return (
        f"Few noun phrases were found: {phrased / len(pairs):.0%} of the captions have one of 2 "
        f"to {USUAL_PHRASE} words. The chunkers are for English; model=flat needs none"
    )
