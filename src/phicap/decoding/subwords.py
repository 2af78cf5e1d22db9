"""A pretrained tokenizer's subwords are a lexicon for the one word search.

A "token" is a subword's number in the tokenizer and its language model. An "id" is its number in
search, which is higher by `FIRST_WORD` because `END` and `UNKNOWN` come first.

Shapes: N hypotheses, T ids so far, V tokens, I ids.
"""

import logging
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from phicap.decoding.beam import IMPOSSIBLE
from phicap.text.function_words import is_content_word
from phicap.text.vocabulary import END, FIRST_WORD, UNKNOWN
from phicap.utils.devices import on_device

Tokens = tuple[int, ...]

log = logging.getLogger(__name__)


class Subwords:
    """Wraps a tokenizer of transformers, which must have an end token."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.end_token: int = tokenizer.eos_token_id
        self._token_count = len(tokenizer)
        self._special_tokens = frozenset(tokenizer.all_special_ids)
        self._special_ids = self.ids_of(tokenizer.all_special_ids)
        self._pieces: dict[int, str] = {}
        self._spellings: dict[str, str] = {}
        self._has_warned = False

    def tokenize(self, text: str) -> Tokens:
        """Returns a text's tokens. None is special, even if the text spells one, such as "</s>".

        A letter that the tokenizer lacks loses its accent, and any other such character is left
        out. The first text to which that happens brings a warning.
        """
        tokens = self._raw_tokens(text)
        if self._special_tokens.isdisjoint(tokens):
            return tokens
        respelled = " ".join("".join(map(self._spelling, text)).split())
        if text[:1].isspace():
            respelled = f" {respelled}"
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "The language model's tokenizer lacks some characters, so %r becomes %r. "
                "Other such texts are respelled without a warning.",
                *(text, respelled),
            )
        tokens = self._raw_tokens(respelled)
        return tuple(token for token in tokens if token not in self._special_tokens)

    def loses(self, character: str) -> bool:
        """Says whether the tokenizer has neither this character nor a plainer form of it."""
        return not self._spelling(character)

    def _spelling(self, character: str) -> str:
        """Returns the character, or else those of its parts that the tokenizer has: "n" of "ñ"."""
        if character not in self._spellings:
            is_known = self._knows(character)
            parts = character if is_known else unicodedata.normalize("NFKD", character)
            self._spellings[character] = "".join(filter(self._knows, parts))
        return self._spellings[character]

    def _knows(self, character: str) -> bool:
        return self._special_tokens.isdisjoint(self._raw_tokens(character))

    def _raw_tokens(self, text: str) -> Tokens:
        encoded = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return tuple(encoded["input_ids"])

    def text_of(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens)))

    def ids_of(self, tokens: Sequence[int]) -> list[int]:
        return [token + FIRST_WORD for token in tokens]

    def tokens_of(self, ids: Tensor) -> Tensor:
        return ids - FIRST_WORD

    def by_id(self, log_probs_NV: Tensor) -> Tensor:
        """Returns a language model's log probabilities with a column for each id (N, I).

        The end token's move to `END`. All other special tokens are impossible, and so are the
        spare rows that some models have beyond their tokenizer's.
        """
        known_NV = log_probs_NV[:, : self._token_count]
        log_probs_NI = functional.pad(known_NV, (FIRST_WORD, 0), value=IMPOSSIBLE)
        log_probs_NI[:, self._special_ids] = IMPOSSIBLE
        log_probs_NI[:, END] = known_NV[:, self.end_token]
        return log_probs_NI

    def decode(self, ids: Sequence[int]) -> str:
        text = self.text_of([subword - FIRST_WORD for subword in ids])
        return " ".join(text.split())

    def repeating_ids(self, said_NT: Tensor) -> Tensor:
        return self._banned_ids(said_NT, lambda tokens: repeating_tokens(tokens, self.piece))

    def ids_repeating_ngram(self, said_NT: Tensor, size: int) -> Tensor:
        return self._banned_ids(
            said_NT, lambda tokens: tokens_repeating_ngram(tokens, self.piece, size)
        )

    def _banned_ids(self, said_NT: Tensor, ban: Callable[[list[int]], Iterator[int]]) -> Tensor:
        """Returns the ids (N, T) of the tokens that `ban` yields for each hypothesis, padded."""
        rows = []
        for tokens in self.tokens_of(said_NT).tolist():
            banned = self.ids_of(list(ban(tokens)))
            rows.append(banned + [UNKNOWN] * (len(tokens) - len(banned)))
        return on_device(torch.tensor(rows, dtype=torch.long), said_NT.device)

    def piece(self, token: int) -> str:
        """Returns a token's text, with the space before it if it has one."""
        if token not in self._pieces:
            # Some tokenizers drop the space of a text's first token, so the end token goes first.
            text = self.text_of([self.end_token, token])
            self._pieces[token] = text.removeprefix(self.tokenizer.eos_token)
        return self._pieces[token]


def repeating_tokens(tokens: list[int], piece: Callable[[int], str]) -> Iterator[int]:
    """Yields the subword tokens that would spell a content word of `tokens` again.

    `piece` is a token's text, with the space before it. Only a word's last token is banned, so
    "sk|ier" leaves "sk|is" free. A word that is spelled with other tokens, as the first of a
    caption usually is, may come again.
    """
    words = _words(tokens, piece)
    for *start, last in words:
        text = "".join(map(piece, [*start, last])).strip()
        # A token without a space before it may also be the end of another word.
        is_begun = words[-1] == start if start else piece(last)[:1].isspace()
        if is_begun and is_content_word(text):
            yield last


def tokens_repeating_ngram(
    tokens: list[int], piece: Callable[[int], str], size: int
) -> Iterator[int]:
    """Yields the subword tokens that would complete a run of `size` words for the second time.

    The runs are of words, since T5 spells even "a" in two tokens.
    """
    words = _words(tokens, piece)
    for first in range(len(words) - size + 1):
        *start, last = chain.from_iterable(words[first : first + size])
        if tokens[len(tokens) - len(start) :] == start:
            yield last


def _words(tokens: list[int], piece: Callable[[int], str]) -> list[list[int]]:
    """Groups tokens into words and marks. A token that is only a space begins the next word."""
    words: list[list[int]] = []
    for token in tokens:
        before = piece(words[-1][-1]) if words else ""
        joint = before[-1:] + piece(token)[:1]
        if before and (before.isspace() or joint.isalnum()):
            words[-1].append(token)
        else:
            words.append([token])
    return words
