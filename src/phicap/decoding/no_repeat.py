"""This word search says no n-gram, or no content word, twice. Neither paper has such a guard.

Shapes: N unfinished hypotheses, T words or subwords so far.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from phicap.decoding.beam import Choices
from phicap.decoding.lexicon import Lexicon
from phicap.decoding.word_search import WordSearch
from phicap.nn.step_decoder import DecoderState


class NoRepeatState(NamedTuple):
    decoder: DecoderState
    words_NT: Tensor


class NoRepeatSearch:
    def __init__(
        self, words: WordSearch, lexicon: Lexicon, ngram_size: int, content_words_once: bool
    ) -> None:
        """An `ngram_size` of 0 lets every n-gram repeat."""
        self.words = words
        self.lexicon = lexicon
        self.ngram_size = ngram_size
        self.content_words_once = content_words_once

    def begin(self, start: DecoderState) -> NoRepeatState:
        return NoRepeatState(start, start.hidden.new_empty(len(start.hidden), 0, dtype=torch.long))

    def choices(self, state: NoRepeatState, step: int) -> Choices:
        words_NT = state.words_NT
        no_words = words_NT[:, :0]
        banned = [no_words]
        if self.content_words_once:
            banned.append(self.lexicon.repeating_ids(words_NT))
        if 0 < self.ngram_size <= step:
            banned.append(self.lexicon.ids_repeating_ngram(words_NT, self.ngram_size))
        choices, _ = self.words.choices_and(state.decoder, step, no_words, torch.cat(banned, dim=1))
        return choices

    def advance(self, state: NoRepeatState, rows: Tensor, ids: Tensor) -> NoRepeatState:
        words_NT = torch.cat([state.words_NT[rows], ids[:, None]], dim=1)
        return NoRepeatState(self.words.advance(state.decoder, rows, ids), words_NT)
