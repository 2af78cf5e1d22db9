"""What a model says of one image."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Phrase:
    text: str
    score: float
    """Mean log₂ probability of its words and end token (equation 15)."""
    kept: bool
    """It was offered to the sentence: the best with its last word, or at least the threshold."""
    used: bool
    """It is in the caption."""


@dataclass(frozen=True)
class Caption:
    text: str
    score: float
    """Mean log₂ probability of all its tokens (equation 16)."""
    sentence: str
    """The abbreviated sentence: the caption with each phrase cut to its last word."""
    phrases: tuple[Phrase, ...] = ()
    """The phrases in the caption, in order."""
    candidates: tuple[Phrase, ...] = ()
    """Every phrase that the model proposed, best first."""
