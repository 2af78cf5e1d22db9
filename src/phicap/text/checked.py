"""What the detector makes of one caption."""

from dataclasses import dataclass

from phicap.text.caption import Box
from phicap.text.notebook import table_html


@dataclass(frozen=True)
class CheckedPhrase:
    text: str
    support: float
    """The probability that the phrase is true of the photo, given that half of all phrases are."""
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
        return "contradicted" if self.negated else "not found"


@dataclass(frozen=True)
class CheckedCaption:
    caption: str
    phrases: tuple[CheckedPhrase, ...]
    unchecked: tuple[str, ...]
    """The phrases that name nothing to put a box around, such as "a sunny day"."""
    size: tuple[int, int]
    image: str | None = None
    """The photo's file, if it has one."""
    mended: str | None = None
    """The caption without its false phrases, if that was asked for and could be done."""

    @property
    def support(self) -> float | None:
        """Returns the support of the most doubtful phrase, or None if no phrase was checked."""
        return min((phrase.support for phrase in self.phrases), default=None)

    @property
    def supported(self) -> bool:
        """Says whether the caption has phrases that were checked, and all are supported."""
        return bool(self.phrases) and not self.false_phrases

    @property
    def false_phrases(self) -> list[CheckedPhrase]:
        return [phrase for phrase in self.phrases if not phrase.supported]

    def _repr_html_(self) -> str:
        rows = [(phrase.text, f"{phrase.support:.2f}", phrase.verdict) for phrase in self.phrases]
        return table_html([("phrase", "support", ""), *rows], above=[self.caption])
