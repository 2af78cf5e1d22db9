"""This word search says no n-gram, or no content word, twice. Neither paper has such a guard.

Shapes: N unfinished hypotheses, T words so far.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.decoding.beam import Choices
from phicap.decoding.word_search import WordSearch
from phicap.nn.step_decoder import DecoderState
from phicap.text.function_words import is_content_word
from phicap.text.vocabulary import UNKNOWN


class NoRepeatState(NamedTuple):
    decoder: DecoderState
    words_NT: Tensor


class NoRepeatSearch:
    def __init__(self, words: WordSearch, ngram_size: int, said_once: Sequence[int]) -> None:
        """An `ngram_size` of 0 lets every n-gram repeat."""
        self.words = words
        self.ngram_size = ngram_size
        self.said_once = torch.tensor(said_once, dtype=torch.long, device=words.embeddings.device)

    def begin(self, start: DecoderState) -> NoRepeatState:
        return NoRepeatState(start, self.said_once.new_empty(len(start.images), 0))

    def choices(self, state: NoRepeatState, step: int) -> Choices:
        words_NT = state.words_NT
        size = self.ngram_size
        banned_NT = torch.isin(words_NT, self.said_once)
        if 0 < size <= step:
            # A word is banned if it has already followed the hypothesis's last size - 1 words.
            ngrams = words_NT.unfold(1, size, 1)
            last = words_NT[:, None, step - size + 1 :]
            banned_NT[:, size - 1 :] |= (ngrams[:, :, :-1] == last).all(dim=2)
        banned = words_NT.where(banned_NT, UNKNOWN)  # The unknown word is never offered anyway.
        return self.words.choices_and(state.decoder, step, words_NT[:, :0], banned)[0]

    def advance(self, state: NoRepeatState, rows: Tensor, ids: Tensor) -> NoRepeatState:
        words_NT = torch.cat([state.words_NT[rows], ids[:, None]], dim=1)
        return NoRepeatState(self.words.advance(state.decoder, rows, ids), words_NT)


def repeating_tokens(ids: list[int], piece: Callable[[int], str]) -> Iterator[int]:
    """Yields the subword tokens that would spell a content word of `ids` again.

    `piece` is a token's text, with the space before it. Only a word's last token is banned, so
    "sk|ier" leaves "sk|is" free. A word that is spelled with other tokens, as the first of a
    caption usually is, may come again.
    """
    words: list[list[int]] = []
    for token in ids:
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
