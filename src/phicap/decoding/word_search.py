"""Beam search over one decoder's words finds the flat model's captions and phi-LSTM's phrases.

A pretrained language model is searched here too, and its "words" are subwords.

Shapes: N hypotheses, R rows of a block, C choices, P words asked for, K width, V vocabulary.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis, PruneBy, beam_search
from phicap.nn.step_decoder import DecoderState, Sequences
from phicap.text.vocabulary import END, UNKNOWN

ROWS_PER_BLOCK = 512


class Searchable(Protocol):
    """Lists what search asks of a `StepDecoder`, an ensemble of them, or a language model."""

    @property
    def embeddings(self) -> Tensor: ...

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState: ...

    def log2_probs(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor: ...


class PrimedDecoder(NamedTuple):
    """A decoder that has been shown a batch of images."""

    decoder: Searchable
    start: DecoderState
    indicator: Callable[[Tensor], Tensor] | None = None
    """This classifies the decoder's hidden states, and gives margins (N, 1)."""
    compose: Callable[[Sequences, Tensor], Tensor] | None = None
    """Given sequences and their images' rows, this returns one vector for each sequence.

    Without it, a sequence's vector is its last hidden state.
    """
    word_indicator: Callable[[Tensor, Tensor], Tensor] | None = None
    """Given hidden states and next words (N, C), this gives each word's log odds of a phrase."""


class WordSearch:
    def __init__(
        self,
        decoder: Searchable,
        width: int,
        lengths: tuple[int, int],
        prior_weight: float = 0,
        keeps_hidden: bool = False,
    ) -> None:
        """`lengths` are the fewest and the most words."""
        self.decoder = decoder
        self.embeddings = decoder.embeddings
        self.width = width
        self.min_length, self.max_length = lengths
        self.prior_weight = prior_weight
        self.keeps_hidden = keeps_hidden

    def run(self, start: DecoderState, prune_by: PruneBy) -> list[list[Hypothesis]]:
        return beam_search(self, start, len(start.images), self.width, prune_by)

    def choices(self, state: DecoderState, step: int) -> Choices:
        found, _ = self.choices_and(state, step, state.images.new_empty(len(state.images), 0))
        return found._replace(hidden=state.hidden) if self.keeps_hidden else found

    def choices_and(
        self, state: DecoderState, step: int, ids_NP: Tensor, banned_NT: Tensor | None = None
    ) -> tuple[Choices, Tensor]:
        """Returns the best next words, and the log probabilities of the words in `ids_NP`.

        On the CPU it works in blocks of rows, so that the logits stay in the processor's cache.
        """
        size = ROWS_PER_BLOCK if ids_NP.is_cpu else len(ids_NP)
        blocks = []
        for start in range(0, len(ids_NP), size):
            rows = slice(start, start + size)
            log_probs_RV = self.decoder.log2_probs(state.hidden[rows], self.prior_weight)
            log_probs_RP = log_probs_RV.gather(1, ids_NP[rows])
            if banned_NT is not None:
                log_probs_RV.scatter_(1, banned_NT[rows], IMPOSSIBLE)
            blocks.append((*self._best_words(log_probs_RV, step), log_probs_RP))
        ids_NC, log_probs_NC, log_probs_NP = map(torch.cat, zip(*blocks, strict=True))
        return Choices(ids_NC, log_probs_NC), log_probs_NP

    def advance(self, state: DecoderState, rows: Tensor, ids: Tensor) -> DecoderState:
        return self.decoder.advance(state, rows, self.embeddings, ids)

    def _best_words(self, log_probs_NV: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Returns the `width` likeliest words that may come next, and their log probabilities.

        It masks `log_probs_NV` in place.
        """
        if step >= self.max_length:
            ending_N1 = log_probs_NV[:, [END]]
            return torch.full_like(ending_N1, END, dtype=torch.long), ending_N1
        log_probs_NV[:, UNKNOWN] = IMPOSSIBLE
        if step < self.min_length:
            log_probs_NV[:, END] = IMPOSSIBLE
        best = log_probs_NV.topk(min(self.width, log_probs_NV.shape[1]))
        return best.indices, best.values
