"""The words that a model knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Literal

from pydantic import PositiveInt, ValidationInfo, field_validator

from phicap.text.function_words import is_content_word
from phicap.text.tokenizer import Tokenizer, TokenizerName
from phicap.text.tokens import has_words
from phicap.utils.settings import Settings

END = 0
UNKNOWN = 1
FIRST_WORD = 2
PAPERS_TOKENS = Tokenizer()


class TextSettings(Settings):
    min_count: PositiveInt
    rare_words: Literal["unknown", "drop"]
    tokenizer: TokenizerName
    keep_case: bool
    keep_punctuation: bool
    house_style: bool

    @field_validator("keep_case", "keep_punctuation")
    @classmethod
    def _only_in_words(cls, keep: bool, known: ValidationInfo) -> bool:
        if keep and known.data.get("tokenizer") == "alphanumeric":
            raise ValueError("It needs text.tokenizer=words")
        return keep

    @property
    def tokenize(self) -> Tokenizer:
        return Tokenizer(self.tokenizer, self.keep_case, self.keep_punctuation)


class Vocabulary:
    """Maps words to ids, which start after the end and unknown-word tokens."""

    def __init__(self, words: Sequence[str], tokenize: Tokenizer = PAPERS_TOKENS) -> None:
        self.tokenize = tokenize
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words, FIRST_WORD)}

    @classmethod
    def count(
        cls, captions: Iterable[Sequence[str]], min_count: int, tokenize: Tokenizer = PAPERS_TOKENS
    ) -> "Vocabulary":
        """Returns a vocabulary of the words seen `min_count` times or more, commonest first."""
        return cls.of_counts(Counter(chain.from_iterable(captions)), min_count, tokenize)

    @classmethod
    def of_counts(cls, counts: Counter[str], min_count: int, tokenize: Tokenizer) -> "Vocabulary":
        kept = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(kept, key=lambda word: (-counts[word], word)), tokenize)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Returns this vocabulary with the new words and the tokenizer of `other`.

        The words that it has already keep their ids.
        """
        new_words = (word for word in other.words if word not in self)
        return Vocabulary([*self.words, *new_words], other.tokenize)

    @property
    def size(self) -> int:
        """Returns the number of ids, special tokens included, which is the paper's V."""
        return FIRST_WORD + len(self.words)

    @cached_property
    def content_ids(self) -> list[int]:
        return [self._ids[word] for word in self.words if is_content_word(word)]

    @cached_property
    def has_punctuation(self) -> bool:
        return not all(map(has_words, self.words))

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def encode(self, words: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self._ids.get, words, repeat(UNKNOWN)))

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[index - FIRST_WORD] for index in ids if index >= FIRST_WORD)
