"""Two ways in which English captions go wrong when a model is trained for its score."""

from collections.abc import Sequence
from itertools import pairwise

from phicap.text.tokens import tokenize

# A few of these end sound captions too, as in "with a hat on". So the count errs on the high side.
OPEN_ENDS = frozenset(
    "a an the its his their and or while as is are of with in on at to for from by into".split()
)


def dangles(words: Sequence[str]) -> bool:
    """Returns whether a caption stops at a word that needs another after it, such as "with"."""
    return bool(words) and words[-1] in OPEN_ENDS


def repeats(words: Sequence[str]) -> bool:
    """Returns whether a word comes twice in a row, or three words in a row come twice."""
    triples = list(zip(words, words[1:], words[2:], strict=False))
    repeats_a_triple = len(set(triples)) < len(triples)
    return repeats_a_triple or any(word == following for word, following in pairwise(words))


def faults(captions: Sequence[str]) -> dict[str, float]:
    """Returns the percent of the captions that dangle, and the percent that repeat words."""
    tokenized = list(map(tokenize, captions))
    return {
        "dangling": 100 * sum(map(dangles, tokenized)) / len(captions),
        "repeating": 100 * sum(map(repeats, tokenized)) / len(captions),
    }
