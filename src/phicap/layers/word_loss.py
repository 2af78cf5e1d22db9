"""The output layer and its cross-entropy in one step, a block of rows at a time.

The logits are most of training's memory traffic. Each block's become its gradient at once,
while they are still in the processor's cache.
Shapes: S steps, R rows of a block, K width, I inputs, V vocabulary.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.layers.precision import product_type, round_up
from phicap.products import linear

BYTES_PER_BLOCK = 2**22


def word_nats(output: nn.Linear, hidden_SK: Tensor, targets_S: Tensor) -> Tensor:
    """-Σ ln softmax(output(hidden))[target]."""
    if hidden_SK.device.type != "cpu" or not torch.is_grad_enabled():
        return functional.cross_entropy(output(hidden_SK), targets_S, reduction="sum")
    nats: Tensor = _WordLoss.apply(hidden_SK, output.weight, output.bias, targets_S)
    return nats


def smoothing_nats(output: nn.Linear, hidden_SK: Tensor, targets_S: Tensor) -> Tensor:
    """What a uniform target costs beyond the true one: its logit less the mean logit."""
    above_SK = output.weight.index_select(0, targets_S) - output.weight.mean(0)
    above_S = output.bias.index_select(0, targets_S) - output.bias.mean()
    return (hidden_SK * above_SK).sum() + above_S.sum()


class _WordLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden_SK: Tensor, weight_VK: Tensor, bias_V: Tensor, targets_S: Tensor
    ) -> Tensor:
        (steps, width), words, kind = hidden_SK.shape, len(bias_V), product_type(weight_VK)
        # The bias is the weight of an input that is always 1, so the products handle it. Sizes
        # are rounded for their kernels. Added words are impossible, and added steps are all 0.
        hidden_SK, weight_VK = hidden_SK.to(kind), weight_VK.to(kind)
        inputs_SI = hidden_SK.new_zeros(round_up(steps, 32), width + 2)
        inputs_SI[:steps, :width], inputs_SI[:steps, width] = hidden_SK, 1
        weight_VI = functional.pad(weight_VK, (0, 2, 0, round_up(words, 16) - words))
        weight_VI[:words, width], weight_VI[words:, width] = bias_V, torch.finfo(kind).min
        weight_VK = weight_VI[:, :width].contiguous()

        d_hidden_SK = inputs_SI.new_empty(len(inputs_SI), width)
        d_weight_IV, nats = bias_V.new_zeros(weight_VI.T.shape), bias_V.new_zeros(())
        rows = round_up(BYTES_PER_BLOCK // (words * kind.itemsize) + 1, 32)
        for start in range(0, steps, rows):
            block = slice(start, start + rows)
            targets_R1, logits_RV = targets_S[block, None], linear(inputs_SI[block], weight_VI)
            probs_RV = logits_RV.softmax(1)
            chosen_R1 = probs_RV.gather(1, targets_R1).to(nats.dtype)
            if chosen_R1.min() > torch.finfo(kind).tiny:
                nats -= chosen_R1.log().sum()
            else:  # It has underflowed.
                nats -= logits_RV.log_softmax(1, nats.dtype).gather(1, targets_R1).sum()
            d_logits_RV = probs_RV.scatter_(1, targets_R1, (chosen_R1 - 1).to(kind))
            d_hidden_SK[block] = linear(d_logits_RV, weight_VK.T)
            d_weight_IV += linear(inputs_SI[block].T, d_logits_RV.T)
        d_weight_VI = d_weight_IV.T[:words]
        ctx.save_for_backward(d_hidden_SK[:steps], d_weight_VI[:, :width], d_weight_VI[:, width])
        return nats

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * grads[0] for gradient in ctx.saved_tensors), None
