"""What the detector makes of one caption."""

from dataclasses import dataclass

from phicap.text.caption import Box
from phicap.text.notebook import table_html


@dataclass(frozen=True)
class CheckedPhrase:
    text: str
    support: float
    """The probability that it is true of the photo, where half of all phrases are."""
    supported: bool
    box: Box | None
    """Where the thing is, if it was found. In pixels of the upright photo."""
    negated: bool
    """The caption says that the thing is not there, so finding it counts against the phrase."""
    start: int
    """Its place in the caption, in characters."""

    @property
    def verdict(self) -> str:
        return "supported" if self.supported else "contradicted" if self.negated else "not found"


@dataclass(frozen=True)
class CheckedCaption:
    caption: str
    phrases: tuple[CheckedPhrase, ...]
    unchecked: tuple[str, ...]
    """The phrases that name nothing to put a box around, such as "a sunny day"."""
    size: tuple[int, int]
    image: str | None = None
    """The photo's file, if it has one."""

    @property
    def support(self) -> float:
        """That of its most doubtful phrase."""
        return min((phrase.support for phrase in self.phrases), default=1.0)

    def _repr_html_(self) -> str:
        rows = [(x.text, f"{x.support:.2f}", x.verdict) for x in self.phrases]
        return table_html([("phrase", "support", ""), *rows], above=[self.caption])
