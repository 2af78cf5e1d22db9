"""Dropout that is quick on the CPU."""

import math

import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """torch's CPU generator is slow, so each 64-bit draw decides four values here."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = min(round(self.p * LEVELS), LEVELS - 1)
        if not (self.training and dropped and input.device.type == "cpu"):
            return super().forward(input)
        bits = torch.empty(math.ceil(input.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: input.numel()].view(input.shape)
        # In floats throughout, which torch vectorises: 0 for the lowest draws, else 1.
        kept = draws.float().add_(LEVELS // 2 + 1 - dropped).clamp_(0, 1)
        return input * kept.mul_(LEVELS / (LEVELS - dropped))
