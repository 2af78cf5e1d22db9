"""Beam search over one decoder's words: the flat model's captions and phi-LSTM's phrases."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phicap.layers.decoder import Decoder, DecoderState
from phicap.search.beam import IMPOSSIBLE, Choices, Hypothesis, PruneBy, beam_search
from phicap.text.vocabulary import END, UNKNOWN


@dataclass(frozen=True)
class WordSearch:
    decoder: Decoder
    width: int
    min_length: int
    max_length: int
    prior_weight: float = 0

    def run(self, features_BD: Tensor, prune_by: PruneBy) -> list[list[Hypothesis]]:
        state = self.decoder.begin(features_BD)
        return beam_search(self, state, len(features_BD), self.width, prune_by)

    def choices(self, state: DecoderState, step: int) -> Choices:
        return self.best_words(self.decoder.log2_probs(state, self.prior_weight), step)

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

    def advance(self, state: DecoderState, rows: Tensor, ids: Tensor) -> DecoderState:
        return self.decoder.step(state.select(rows), self.decoder.embedding(ids))
