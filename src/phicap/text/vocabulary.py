"""The words that a model knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Literal

from pydantic import PositiveInt

from phicap.settings import Settings
from phicap.text.function_words import FUNCTION_WORDS

END, UNKNOWN = 0, 1
FIRST_WORD = 2


class TextSettings(Settings):
    min_count: PositiveInt
    rare_words: Literal["unknown", "drop"]


class Vocabulary:
    """Maps words to ids, which start after the end and unknown-word tokens."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words, FIRST_WORD)}

    @classmethod
    def count(cls, captions: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        """The words seen `min_count` times or more, commonest first."""
        counts = Counter(chain.from_iterable(captions))
        kept = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """With the words of `other` that it lacks. Its own keep their ids."""
        return Vocabulary([*self.words, *(word for word in other.words if word not in self)])

    @property
    def size(self) -> int:
        """The number of ids, special tokens included: the paper's V."""
        return FIRST_WORD + len(self.words)

    @cached_property
    def content_ids(self) -> list[int]:
        return [index for word, index in self._ids.items() if word not in FUNCTION_WORDS]

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def encode(self, words: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self._ids.get, words, repeat(UNKNOWN)))

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[index - FIRST_WORD] for index in ids if index >= FIRST_WORD)
