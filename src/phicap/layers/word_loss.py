"""The output layer and its cross-entropy in one step, a block of rows at a time.

The logits are most of training's memory traffic. Each block's become its gradient at once,
while they are still in the processor's cache.
Shapes: S steps, R rows of a block, K width, V vocabulary.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.layers.precision import product_type, round_up

LOGITS_PER_BLOCK = 2**21


def word_nats(output: nn.Linear, hidden_SK: Tensor, targets_S: Tensor) -> Tensor:
    """-Σ ln softmax(output(hidden))[target]."""
    if hidden_SK.device.type != "cpu" or not torch.is_grad_enabled():
        return functional.cross_entropy(output(hidden_SK), targets_S, reduction="sum")
    nats: Tensor = _WordLoss.apply(hidden_SK, output.weight, output.bias, targets_S)
    return nats


class _WordLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden_SK: Tensor, weight_VK: Tensor, bias_V: Tensor, targets_S: Tensor
    ) -> Tensor:
        steps = len(targets_S)
        hidden_SK = functional.pad(hidden_SK, (0, 0, 0, round_up(steps, 32) - steps))
        d_hidden_SK = torch.empty_like(hidden_SK)
        d_weight_VK, d_bias_V = torch.zeros_like(weight_VK), torch.zeros_like(bias_V)
        nats = weight_VK.new_zeros(())
        kind, rows = product_type(weight_VK), round_up(LOGITS_PER_BLOCK // len(bias_V) + 1, 32)
        hidden_SK, weight_VK, bias_V = hidden_SK.to(kind), weight_VK.to(kind), bias_V.to(kind)
        for start in range(0, steps, rows):
            block = slice(start, start + rows)
            targets_R1 = targets_S[block, None]
            log_probs_RV = torch.addmm(bias_V, hidden_SK[block], weight_VK.T).log_softmax(1)
            chosen_R1 = log_probs_RV.gather(1, targets_R1)
            nats -= chosen_R1.sum(dtype=nats.dtype)
            d_logits_RV = log_probs_RV.exp_().scatter_(1, targets_R1, chosen_R1.expm1())
            d_logits_RV[len(targets_R1) :] = 0
            d_hidden_SK[block] = d_logits_RV @ weight_VK
            d_weight_VK += d_logits_RV.T @ hidden_SK[block]
            d_bias_V += d_logits_RV.sum(0)
        ctx.save_for_backward(d_hidden_SK[:steps], d_weight_VK, d_bias_V)
        return nats

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * grads[0] for gradient in ctx.saved_tensors), None
