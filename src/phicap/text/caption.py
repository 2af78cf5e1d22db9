"""What a model says of one image."""

from dataclasses import dataclass
from itertools import groupby

from phicap.text.notebook import table_html

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Heat = tuple[tuple[float, ...], ...]


def scaled(box: Box, across: float, down: float) -> Box:
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down


@dataclass(frozen=True)
class Phrase:
    text: str
    score: float
    """The mean log₂ probability of the phrase's words and end token (Eq. 15), or a region's log₂
    confidence."""
    kept: bool
    """Whether the phrase was offered to the sentence: it is the best with its last word, or its
    score reaches the threshold."""
    used: bool
    """Whether the phrase is in the caption."""
    box: Box | None = None
    """Where the phrase is, in pixels of the upright image. Inside a model, it is in fractions."""
    confidence: float | None = None
    heat: Heat | None = None
    """How much each patch speaks for it: a grid over the whole image, by rows, that sums to 1."""

    @property
    def fate(self) -> str:
        """Returns how far the phrase came: "used", "kept" or "dropped"."""
        if self.used:
            return "used"
        return "kept" if self.kept else "dropped"


@dataclass(frozen=True)
class Word:
    """A word of a swell-shrink caption, with where it came from."""

    text: str
    phrase: int | None
    """The place of its source among the caption's `phrases`, or None for the shrink's own word."""


@dataclass(frozen=True)
class SubCaption:
    """The caption from an image's most salient regions alone."""

    regions: int
    coverage: float
    """The share of the image that those regions cover, from 0 to 1."""
    text: str


@dataclass(frozen=True)
class Caption:
    text: str
    score: float
    """The mean log₂ probability of all the caption's tokens (Eq. 16), less any cost for words
    that lack support."""
    sentence: str
    """The abbreviated sentence: the caption with each phrase cut to its last word."""
    phrases: tuple[Phrase, ...] = ()
    """The caption's phrases in order, or the regions' phrases with the most salient first."""
    candidates: tuple[Phrase, ...] = ()
    """Every phrase that the model proposed, best first."""
    size: tuple[int, int] | None = None
    """The upright image's width and height, if the phrases have boxes."""
    sub_captions: tuple[SubCaption, ...] = ()
    alternatives: tuple["Caption", ...] = ()
    """Further captions, on request. Each has a phrase or else a word that none before it has."""
    confidence: float | None = None
    """The probability that the caption is right, if the run has been calibrated."""
    unsure: bool | None = None
    """Whether the confidence is under the calibrated run's threshold."""
    words: tuple[Word, ...] = ()
    """The caption's words with their sources, if it was written from regions."""

    def pieces(self) -> list[tuple[str, int | None]]:
        """Returns the runs of neighbouring `words` that have one source, each with that source."""
        runs = groupby(self.words, key=lambda word: word.phrase)
        return [(" ".join(word.text for word in words), source) for source, words in runs]

    def _repr_html_(self) -> str:
        phrases = self.candidates or self.phrases
        rows = [(phrase.text, f"{phrase.score:.2f}", phrase.fate) for phrase in phrases]
        texts = [self.text, *(alternative.text for alternative in self.alternatives)]
        notes = [] if self.confidence is None else [confidence_note(self)]
        return table_html([("phrase", "score", "fate"), *rows], above=texts, below=notes)


def confidence_note(caption: Caption) -> str:
    return f"{'unsure, ' if caption.unsure else ''}confidence {caption.confidence:.2f}"
