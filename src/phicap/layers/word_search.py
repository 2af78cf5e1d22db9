"""Beam search over one decoder's words: the flat model's captions and phi-LSTM's phrases."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phicap.layers.writer import Seen, Writer, WriterState
from phicap.search.beam import IMPOSSIBLE, Choices, Hypothesis, PruneBy, beam_search
from phicap.text.vocabulary import END, UNKNOWN

ROWS_PER_BLOCK = 512


@dataclass(frozen=True)
class WordSearch:
    decoder: Writer
    width: int
    min_length: int
    max_length: int
    prior_weight: float = 0
    hidden: list[Tensor] | None = None
    """If given, it gets each step's hidden states."""

    def run(self, seen: Seen, prune_by: PruneBy) -> list[list[Hypothesis]]:
        return beam_search(self, self.decoder.begin(seen), len(seen), self.width, prune_by)

    def choices(self, state: WriterState, step: int) -> Choices:
        if self.hidden is not None:
            self.hidden.append(state.hidden)
        return self.choices_and(state, step, state.images.new_empty(len(state.images), 0))[0]

    def choices_and(
        self, state: WriterState, step: int, ids_NP: Tensor, banned_NT: Tensor | None = None
    ) -> tuple[Choices, Tensor]:
        """With the log probabilities of these words. The logits stay in the processor's cache."""
        size, found = ROWS_PER_BLOCK if ids_NP.device.type == "cpu" else len(ids_NP), []
        for start in range(0, len(ids_NP), size):
            rows = slice(start, start + size)
            log_probs_RV = self.decoder.log2_probs(state.select(rows), self.prior_weight)
            log_probs_RP = log_probs_RV.gather(1, ids_NP[rows])
            if banned_NT is not None:
                log_probs_RV.scatter_(1, banned_NT[rows], IMPOSSIBLE)
            best = self.best_words(log_probs_RV, step)
            found.append((best.ids, best.log_probs, log_probs_RP))
        ids_NC, log_probs_NC, log_probs_NP = map(torch.cat, zip(*found, strict=True))
        return Choices(ids_NC, log_probs_NC), log_probs_NP

    def best_words(self, log_probs_NV: Tensor, step: int) -> Choices:
        """The `width` likeliest words that may come next. Masks `log_probs_NV` in place."""
        if step >= self.max_length:
            ending_N1 = log_probs_NV[:, [END]]
            return Choices(torch.full_like(ending_N1, END, dtype=torch.long), ending_N1)
        log_probs_NV[:, UNKNOWN] = IMPOSSIBLE
        if step < self.min_length:
            log_probs_NV[:, END] = IMPOSSIBLE
        best = log_probs_NV.topk(min(self.width, log_probs_NV.shape[1]))
        return Choices(best.indices, best.values)

    def advance(self, state: WriterState, rows: Tensor, ids: Tensor) -> WriterState:
        return self.decoder.branch(state, rows, self.decoder.embedding.weight, ids)
