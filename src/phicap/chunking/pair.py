"""A caption as the paper's AS-NPs pair."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from sys import intern

USUAL_PHRASE = 4
"""Most English captions have a noun phrase of at most this many words."""
Span = tuple[int, int]
"""Token positions: the first, and one past the last."""
Units = tuple[tuple[int, ...], ...]
"""A pair in word ids."""


@dataclass(frozen=True, slots=True)
class Pair:
    """A caption in units. A unit of two words or more is a noun phrase."""

    units: tuple[tuple[str, ...], ...]
    text: str = field(default="", repr=False, compare=False)
    """The caption as it was written, for a model that has its own tokenizer."""

    @classmethod
    def from_spans(cls, tokens: Sequence[str], spans: Iterable[Span] = ()) -> "Pair":
        """Groups `tokens` by `spans`, which must not overlap."""
        ends = {start: end for start, end in spans if end > start}
        units = []
        start = 0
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
        """Returns the abbreviated sentence, in which each phrase is replaced by its last word."""
        return " ".join(unit[-1] for unit in self.units)

    @property
    def phrases(self) -> list[str]:
        return [" ".join(unit) for unit in self.units if len(unit) > 1]

    @property
    def spans(self) -> list[Span]:
        """Returns the spans of the noun phrases."""
        spans = []
        start = 0
        for unit in self.units:
            if len(unit) > 1:
                spans.append((start, start + len(unit)))
            start += len(unit)
        return spans

    def retokenized(self, tokens: Sequence[str], widths: Sequence[int]) -> "Pair":
        """Returns the same phrases in another tokenizer's `tokens`.

        `widths` says how many of this pair's words each token holds. A token that holds several
        joins the longest of their units. Punctuation holds none, and is a unit of its own unless it
        stands inside a phrase.
        """
        owners = [place for place, unit in enumerate(self.units) for _ in unit]
        units: list[list[str]] = []
        at = 0
        last_owner: int | None = None
        for token, width in zip(tokens, widths, strict=True):
            owner: int | None
            if width > 1:
                owner = max(owners[at : at + width], key=lambda place: len(self.units[place]))
            elif width == 1 or (at < len(owners) and owners[at] == last_owner):
                owner = owners[at]
            else:
                owner = None
            if owner is None or owner != last_owner:
                units.append([])
            units[-1].append(intern(token))
            at += width
            last_owner = owner
        return Pair(tuple(map(tuple, units)))

    def keeping(self, keep: Callable[[str], bool]) -> "Pair":
        """Returns the pair without the words that fail `keep`.

        A phrase that is cut to one word becomes a plain word.
        """
        units = (tuple(filter(keep, unit)) for unit in self.units)
        return Pair(tuple(unit for unit in units if unit))


def phrase_f1(found: Sequence[Pair], truth: Sequence[Pair]) -> float:
    """Returns how well two chunkings agree, from 0 to 100. Both ends of a phrase must agree."""
    predicted, true = (
        {(caption, span) for caption, pair in enumerate(pairs) for span in pair.spans}
        for pairs in (found, truth)
    )
    return 200 * len(predicted & true) / (len(predicted) + len(true))


def few_phrases(pairs: Sequence[Pair]) -> str | None:
    """Returns a warning if the captions lack the phrases that English ones have, or else None.

    In a language that it does not know, a chunker finds no phrase, or one that is a whole sentence.
    """
    phrased = sum(any(1 < len(unit) <= USUAL_PHRASE for unit in pair.units) for pair in pairs)
    if 2 * phrased >= len(pairs):
        return None
    return (
        f"Few noun phrases were found: {phrased / len(pairs):.0%} of the captions have one of 2 "
        f"to {USUAL_PHRASE} words. The chunkers are for English; model=flat needs none"
    )
