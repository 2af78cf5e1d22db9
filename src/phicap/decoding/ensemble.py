"""An ensemble's decoders as one. Their states lie side by side, and their distributions are mixed.

Shapes: N hypotheses, K the sum of their widths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from phicap.decoding.word_search import PrimedDecoder
from phicap.nn.step_decoder import BITS_PER_NAT, DecoderState, Sequences


@dataclass(frozen=True)
class EnsembleState(DecoderState):
    members: Sequence[DecoderState] = ()

    @classmethod
    def of(cls, members: Sequence[DecoderState]) -> "EnsembleState":
        hidden_NK = torch.cat([state.hidden for state in members], dim=1)
        return cls(hidden_NK, members[0].images, members[0].encoded, members=members)


class EnsembleDecoder:
    def __init__(self, members: Sequence[PrimedDecoder]) -> None:
        self.members = members
        tables = [member.decoder.embeddings for member in members]
        self.embeddings = torch.cat(tables, dim=1)
        self.input_widths = [table.shape[1] for table in tables]
        self.widths = [member.start.hidden.shape[1] for member in members]

    def primed(self) -> PrimedDecoder:
        start = EnsembleState.of([member.start for member in self.members])
        first = self.members[0]
        return PrimedDecoder(
            self,
            start,
            indicator=self.indicator if first.indicator else None,
            compose=self.compose if first.compose else None,
            word_indicator=self.word_indicator if first.word_indicator else None,
        )

    def compose(self, sequences: Sequences, rows: Tensor) -> Tensor:
        vectors = [member.compose(sequences, rows) for member in self.members if member.compose]
        return torch.cat(vectors, dim=1)

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState:
        assert isinstance(state, EnsembleState)
        parts = zip(self.members, state.members, table.split(self.input_widths, 1), strict=True)
        return EnsembleState.of([x.decoder.advance(y, rows, inputs, ids) for x, y, inputs in parts])

    def log2_probs(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        parts = zip(self.members, hidden_NK.split(self.widths, 1), strict=True)
        bits = torch.stack([x.decoder.log2_probs(hidden, prior_weight) for x, hidden in parts])
        return bits.div_(BITS_PER_NAT).logsumexp(0).mul_(BITS_PER_NAT).sub_(math.log2(len(bits)))

    def indicator(self, hidden_NK: Tensor) -> Tensor:
        parts = zip(self.members, hidden_NK.split(self.widths, 1), strict=True)
        return torch.stack([x.indicator(hidden) for x, hidden in parts if x.indicator]).sum(0)

    def word_indicator(self, hidden_NK: Tensor, ids_NC: Tensor) -> Tensor:
        parts = zip(self.members, hidden_NK.split(self.widths, 1), strict=True)
        log_odds = [x.word_indicator(hidden, ids_NC) for x, hidden in parts if x.word_indicator]
        return torch.stack(log_odds).mean(0)
