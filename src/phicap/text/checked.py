"""What the checker makes of one caption."""

from dataclasses import dataclass
from typing import Literal

from phicap.text.caption import Box
from phicap.text.notebook import table_html

ClaimKind = Literal["object", "attribute", "count", "action", "relation", "scene"]


@dataclass(frozen=True)
class CheckedPhrase:
    text: str
    support: float
    """The probability that the phrase is true of the photo, with its number and adjectives."""
    supported: bool
    box: Box | None
    """Where the thing is, if it was found. In pixels of the upright photo."""
    negated: bool
    """Whether the caption denies the thing, so that finding it counts against the phrase."""
    start: int
    """Where the phrase starts in the caption, in characters."""

    @property
    def verdict(self) -> str:
        if self.supported:
            return "supported"
        return "contradicted" if self.negated or self.box else "not found"


@dataclass(frozen=True)
class CheckedClaim:
    kind: ClaimKind
    text: str
    """The claim in plain words, such as "red car" or "cat under table"."""
    support: float
    """The probability that the claim is true of the photo, which needs its things to be there."""
    supported: bool
    instead: str | None
    """A word that fits the photo where the claim's does not, such as "blue" for "red"."""
    start: int
    end: int
    """The claim's word lies from `start` to `end` in the caption."""
    phrases: tuple[int, ...]
    """The places, among the caption's phrases, of those that the claim is about."""

    @property
    def verdict(self) -> str:
        if self.supported:
            return "supported"
        return "contradicted" if self.instead or self.text.startswith("no ") else "not found"

    @property
    def with_rival(self) -> str:
        return f"{self.text} (instead: {self.instead})" if self.instead else self.text


@dataclass(frozen=True)
class CheckedCaption:
    caption: str
    phrases: tuple[CheckedPhrase, ...]
    unchecked: tuple[str, ...]
    """The phrases and words that were not checked, such as "the left side"."""
    size: tuple[int, int]
    image: str | None = None
    """The photo's file, if it has one."""
    claims: tuple[CheckedClaim, ...] = ()
    support: float | None = None
    """The probability that the most doubtful sentence is true, or None if none was checked."""
    supported: bool = False
    mended: str | None = None
    """The caption with its false claims put right, if that was asked for and could be done."""

    @property
    def flagged(self) -> bool:
        """Says whether the caption was checked and did not pass."""
        return bool(self.claims) and not self.supported

    @property
    def faults(self) -> list[CheckedClaim]:
        """Returns the claims for which the caption is flagged.

        What is said of a thing that is not there is no further fault. If the caption fails only by
        the sum of its doubts, the weakest claim stands for them.
        """
        false = [claim for claim in self.claims if not claim.supported]
        things = [claim for claim in false if claim.kind in ("object", "scene")]
        absent = {place for claim in things for place in claim.phrases}
        faults = [x for x in false if x in things or absent.isdisjoint(x.phrases)]
        if self.flagged and not faults:
            return [min(self.claims, key=lambda claim: claim.support)]
        return faults

    def _repr_html_(self) -> str:
        rows = [(x.with_rival, x.kind, f"{x.support:.2f}", x.verdict) for x in self.claims]
        return table_html([("claim", "kind", "support", ""), *rows], above=[self.caption])
