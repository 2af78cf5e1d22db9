"""An ensemble's decoders as one. Their states lie side by side, and their distributions are mixed.

Shapes: N hypotheses or steps, K the sum of their widths, V vocabulary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from phicap.layers.decoder import BITS_PER_NAT, Rows
from phicap.layers.writer import Seen, Writer, WriterState


@dataclass(frozen=True)
class JointSeen:
    each: Sequence[Seen]

    def __len__(self) -> int:
        return len(self.each[0])

    def __getitem__(self, images: slice) -> "JointSeen":
        return JointSeen([seen[images] for seen in self.each])


@dataclass(frozen=True)
class JointState:
    each: Sequence[WriterState]

    @property
    def hidden(self) -> Tensor:
        return torch.cat([state.hidden for state in self.each], dim=1)

    @property
    def images(self) -> Tensor:
        return self.each[0].images

    def select(self, rows: Tensor | slice) -> "JointState":
        return JointState([state.select(rows) for state in self.each])


class JointDecoder(Writer):
    def __init__(self, decoders: Sequence[Any]) -> None:
        super().__init__()
        self.each, tables = list(decoders), [decoder.embedding.weight for decoder in decoders]
        self.widths = [table.shape[1] for table in tables]
        self.embedding = nn.Embedding.from_pretrained(torch.cat(tables, dim=1))

    def begin(self, seen: JointSeen) -> JointState:
        return JointState([x.begin(its) for x, its in zip(self.each, seen.each, strict=True)])

    def branch(self, state: JointState, rows: Tensor, table: Tensor, ids: Tensor) -> JointState:
        parts = zip(self.each, state.each, table.split(self.widths, 1), strict=True)
        return JointState([x.branch(its, rows, inputs, ids) for x, its, inputs in parts])

    def log2_probs_after(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        parts = zip(self.each, hidden_NK.split(self.widths, 1), strict=True)
        bits = torch.stack([x.log2_probs_after(its.contiguous(), prior_weight) for x, its in parts])
        return bits.div_(BITS_PER_NAT).logsumexp(0).mul_(BITS_PER_NAT).sub_(math.log2(len(bits)))

    def read_words(
        self, seen: JointSeen, sequences: Sequence[Sequence[int]], images: Rows = None
    ) -> Tensor:
        parts = zip(self.each, seen.each, strict=True)
        return torch.cat([x.read_words(its, sequences, images) for x, its in parts], dim=1)


def jointly(decoders: Sequence[Writer]) -> Any:
    return decoders[0] if len(decoders) == 1 else JointDecoder(decoders)


def seen_jointly(each: Sequence[Seen]) -> Seen:
    return each[0] if len(each) == 1 else JointSeen(each)
