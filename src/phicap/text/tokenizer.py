"""The tokens that a model reads and writes."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import regex

from phicap.text.abbreviations import ABBREVIATION
from phicap.text.tokens import ALPHANUMERIC_RUN, has_words, pieces, tokenize

TokenizerName = Literal["words", "alphanumeric"]

# Flickr8k's captions come cut as the Penn Treebank cuts them: "man 's", "do n't".
_CLITIC = r"(?i: (?:['’](?:[smd]|re|ve|ll)|n['’]t))\b"
_JOINT = r"(?:[-'’_/&@.\u00ad\u2010\u2011]|(?<=\d)[,:](?=\d))"
_SIGN = r"(?:(?<!\w)(?:[\p{Sc}#@]|[-+.](?=\d)|['’](?=\d0s\b|\d\d\b)))"
_WORD = rf"{_SIGN}?{ALPHANUMERIC_RUN}(?:{_JOINT}{ALPHANUMERIC_RUN})*"
# A full stop that scorers count as part of the word, as in "Mr." and "U.S.", stays with it.
_TOKEN = regex.compile(
    rf"(?:{ABBREVIATION}|[A-Za-z])\.(?![\w.])|{_WORD}(?:[%°]|{_CLITIC})?"
    r"|'n'|\.{3,}|--+|[?!]+|\S"
)
# A chunk is what lies between spaces, unless a token reaches across them. Cutting into chunks first
# is quick, because most are plain words that need no further pattern.
_CHUNK = re.compile(rf"\S+(?:{_CLITIC}\S*|(?<=\.) \d\S*)*")
_PUNCTUATION = regex.compile(r"""[.,;:"'`‘’“”«»‹›…–—―-]+|[?!]""")  # What scorers drop.
_LOOSE = regex.compile(r"""(?<=[\p{Ps}\p{Pi}¿¡]) | (?=[\p{Pe}\p{Pf}\p{Term}…]+(?: |$))""")
_QUOTED = regex.compile(r"""(?<!\S)(["']) (.+?) \1(?!\w)""")


@dataclass(frozen=True)
class Tokenizer:
    """Cuts a text into a model's tokens.

    `alphanumeric` is the paper's way. `words` keeps numbers, contractions and hyphens whole.
    """

    name: TokenizerName = "alphanumeric"
    keep_case: bool = False
    keep_punctuation: bool = False

    def __call__(self, text: str) -> list[str]:
        if self.name == "alphanumeric":
            return tokenize(text)
        tokens = []
        for chunk in _CHUNK.findall(_tidy(text)):
            if chunk.isalpha():
                tokens.append(chunk if self.keep_case else chunk.lower())
            else:
                tokens += (self._spelled(token) for token in _cut(chunk) if self._keeps(token))
        return tokens

    def widths(self, text: str) -> list[int]:
        """Returns how many of the paper's tokens each token of the `words` tokenizer holds.

        For example, "t-shirt" holds two, and a comma none.
        """
        tokens = (token for chunk in _CHUNK.findall(_tidy(text)) for token in _cut(chunk))
        return [len(tokenize(token)) for token in tokens if self._keeps(token)]

    def typed(self, text: str) -> tuple[str, ...]:
        """Returns each token as it was typed, with what follows it."""
        if not self(text):
            return ()
        if self.name == "alphanumeric":
            return pieces(text)
        text = _tidy(text) + " "
        _, *cuts = (match.start() for match in _TOKEN.finditer(text) if self._keeps(match[0]))
        return tuple(text[start:end] for start, end in pairwise([0, *cuts, len(text)]))

    def as_written(self, text: str) -> str:
        """Returns tokens that were joined by spaces with their punctuation closed up."""
        if self.name == "alphanumeric":
            return text
        return _LOOSE.sub("", _QUOTED.sub(r"\1\2\1", text))

    def _keeps(self, token: str) -> bool:
        return self.keep_punctuation or has_words(token) or not _PUNCTUATION.fullmatch(token)

    def _spelled(self, token: str) -> str:
        """Returns a token as the vocabulary spells it: without spaces, and with one apostrophe."""
        token = token.replace(" ", "").replace("’", "'") if len(token) > 1 else token
        return token if self.keep_case else token.lower()


@lru_cache(maxsize=2**16)
def _cut(chunk: str) -> list[str]:
    return _TOKEN.findall(chunk)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
