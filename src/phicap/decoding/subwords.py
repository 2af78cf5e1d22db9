"""A pretrained tokenizer's subwords are a lexicon for the one word search.

A "token" is a subword's number in the tokenizer and its language model. An "id" is its number in
search, which is higher by `FIRST_WORD` because `END` and `UNKNOWN` come first.

Shapes: N hypotheses, T ids so far, V tokens, I ids.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from phicap.decoding.beam import IMPOSSIBLE
from phicap.text.function_words import is_content_word
from phicap.text.vocabulary import END, FIRST_WORD, UNKNOWN
from phicap.utils.devices import on_device

Tokens = tuple[int, ...]


class Subwords:
    """Wraps a tokenizer of transformers, which must have an end token."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.end_token: int = tokenizer.eos_token_id
        self._token_count = len(tokenizer)
        self._special_ids = self.ids_of(tokenizer.all_special_ids)
        self._pieces: dict[int, str] = {}

    def tokenize(self, text: str) -> Tokens:
        """Returns a text's tokens. None is special, even if the text spells one, such as "</s>"."""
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
        rows = []
        for tokens in self.tokens_of(said_NT).tolist():
            repeating = self.ids_of(list(repeating_tokens(tokens, self.piece)))
            rows.append(repeating + [UNKNOWN] * (len(tokens) - len(repeating)))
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
    words: list[list[int]] = []
    for token in tokens:
        if words and (piece(words[-1][-1])[-1:] + piece(token)[:1]).isalnum():
            words[-1].append(token)
        else:
            words.append([token])
    for *start, last in words:
        text = "".join(map(piece, [*start, last])).strip()
        # A token without a space before it may also be the end of another word.
        is_begun = words[-1] == start if start else piece(last)[:1].isspace()
        if is_begun and is_content_word(text):
            yield last
