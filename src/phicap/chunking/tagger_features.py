"""What the built-in tagger sees of a caption: no letter case, and no final full stop."""

from collections.abc import Mapping
from dataclasses import dataclass

from phicap.chunking.dependencies import in_prepositions
from phicap.text.tokens import gaps, tokenize

BEGIN = "B"
INSIDE = "I"
OUTSIDE = "O"
LABELS = (BEGIN, INSIDE, OUTSIDE)
EDGE = "#"
MARGIN = 2
"""How many `EDGE` words pad each end of a caption, so that every word has neighbours."""
UNLISTED = "?"
# The class of the punctuation between two words. Any other punctuation counts as a comma.
MARKS = {"": "", "-": "-", "‐": "-", "/": "-", "'": "'", "’": "'", "&": "&"}


def inflection(word: str) -> str:
    """Returns a word's inflectional ending, or "" if it has none."""
    ending = next((end for end in ("ing", "ed", "ly", "ss", "s") if word.endswith(end)), "")
    return "" if ending == "ss" else ending


def unlisted_kind(word: str) -> str:
    """Returns what stands in for the part of speech of a word that the lexicon lacks."""
    return "NUM" if word.isdigit() else UNLISTED + inflection(word)


@dataclass(frozen=True)
class Reading:
    """What the tagger sees of each word of a caption. Each list is padded by `MARGIN`."""

    words: list[str]
    endings: list[str]
    kinds: list[str]
    marks: list[str]
    """The punctuation before each word."""
    in_preposition: set[int]

    @classmethod
    def of(cls, text: str, lexicon: Mapping[str, str]) -> "Reading":
        """Returns the reading of a caption.

        `lexicon` gives the usual parts of speech of the words that were common in training.
        """
        words = tokenize(text)
        endings = [word[-3:] for word in words]
        kinds = [lexicon.get(word) or unlisted_kind(word) for word in words]
        marks = [MARKS.get(gap.strip(), ",") for gap in gaps(text)]
        edge = [EDGE] * MARGIN
        padded_words = edge + words + edge
        return cls(
            words=padded_words,
            endings=edge + endings + edge,
            kinds=edge + kinds + edge,
            marks=edge + marks + edge,
            in_preposition=in_prepositions(padded_words),
        )

    @property
    def places(self) -> range:
        """Returns the positions of the caption's own words, between the margins."""
        return range(MARGIN, len(self.words) - MARGIN)

    def features(self, at: int, label: str, start: int) -> list[str]:
        """Returns the features of the word at `at`, as the keys of the tagger's weights.

        `label` is the previous word's label, and `start` is where that word's unit began.
        w, k and e are the word, its kind and its ending. A number counts back from it, and v
        and j are the words and kinds ahead.
        """
        w1, w, v1 = self.words[at - 1 : at + 2]
        k2, k1, k, j1, j2 = self.kinds[at - 2 : at + 3]
        e1, e = self.endings[at - 1 : at + 1]
        mark, next_mark = self.marks[at : at + 2]
        inside = 1
        if label == OUTSIDE:
            inside = 0
            start = 0
        return [
            f"a {label} {mark}",
            f"b {label} {w}",
            f"c {label} {w1}",
            f"d {label} {v1}",
            f"e {label} {k1}",
            f"f {label} {k}",
            f"g {inside} {w1} {w}",
            f"h {inside} {w} {v1}",
            f"i {label} {e}",
            f"j {label} {e1}",
            f"l {label} {k1} {k}",
            f"m {label} {k} {j1}",
            f"n {k} {j1} {j2}",
            f"o {k2} {k1} {k}",
            f"p {inside} {w} {j1}",
            f"q {inside} {k} {v1}",
            f"r {inside} {w1} {k}",
            f"s {inside} {k1} {w}",
            f"t {self.words[start]} {k}",
            f"k {self.kinds[start]} {k1} {k}",
            f"u {label} {next_mark} {k}",
            f"v {mark} {k1} {k}",
        ]
