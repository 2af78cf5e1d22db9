"""The paper's tokens (section VI-C): lower case, without punctuation.

Chunkers and word counts go by these, whatever tokens a model has.
"""

import unicodedata
from itertools import pairwise

import regex

# `re` cannot name marks, such as Hindi's vowels. Persian writes a non-joiner inside words.
ALPHANUMERIC_RUN = r"[\pL\pN][\pL\pN\pM]*(?:[\u200c\u200d][\pL\pN\pM]+)*"
_WORD = regex.compile(ALPHANUMERIC_RUN)


def _normalise(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def tokenize(text: str) -> list[str]:
    """Returns the runs of letters and digits: "A man's T-shirt." gives a, man, s, t, shirt."""
    return _WORD.findall(_normalise(text))


def pieces(text: str) -> tuple[str, ...]:
    """Returns each token as typed, with what follows: "T-shirt!" gives "T-" and "shirt! "."""
    text = " ".join(text.split()) + " "
    starts = [word.start() for word in _WORD.finditer(text)]
    return tuple(text[start:end] for start, end in pairwise([0, *starts[1:], len(text)]))


def word_places(text: str) -> list[tuple[int, int]]:
    """Returns where each token starts and ends, in characters."""
    return [word.span() for word in _WORD.finditer(text)]


def has_words(text: str) -> bool:
    return _WORD.search(text) is not None


def gaps(text: str) -> list[str]:
    """Returns what stands between each token and the one before it. The first token gets ""."""
    between = _WORD.split(_normalise(text))[:-1]
    return ["", *between[1:]] if between else []
