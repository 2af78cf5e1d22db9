"""The paper's tokens (section VI-C): lower case, without punctuation."""

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")


def _normalise(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def tokenize(text: str) -> list[str]:
    """Runs of letters and digits: "A man's T-shirt." gives a, man, s, t, shirt."""
    return _WORD.findall(_normalise(text))


def gaps(text: str) -> list[str]:
    """What stands between each token and the one before it. For the first, nothing."""
    between = _WORD.split(_normalise(text))[:-1]
    return ["", *between[1:]] if between else []
