"""These hand-written kernels speed up training on the CPU, and compute what stock torch does.

`PHICAP_FAST_CPU=0` switches them all off, and scripts/benchmarks/benchmark_kernels.py times them.
Shapes: S steps, I inputs, K width, G = 4K gates.
"""

import math
import os
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

DROPOUT_LEVELS = 2**16


def applies(tensor: Tensor) -> bool:
    return tensor.is_cpu and os.environ.get("PHICAP_FAST_CPU") != "0"


def round_up(rows: int, multiple: int) -> int:
    """Returns `rows` rounded up to a multiple of `multiple`.

    oneDNN compiles and keeps a bfloat16 kernel for each new shape, so padding keeps shapes few.
    """
    return rows + -rows % multiple


class Dropout(nn.Dropout):
    """torch's CPU generator is slow, so each 64-bit draw decides four values here."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = min(round(self.p * DROPOUT_LEVELS), DROPOUT_LEVELS - 1)
        if not (self.training and dropped and applies(input)):
            return super().forward(input)
        bits = torch.empty(math.ceil(input.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: input.numel()].view(input.shape)
        # The mask is 0 for the lowest draws, else 1. It uses floats, which torch vectorises.
        kept = draws.float().add_(DROPOUT_LEVELS // 2 + 1 - dropped).clamp_(0, 1)
        return input * kept.mul_(DROPOUT_LEVELS / (DROPOUT_LEVELS - dropped))


def lstm(layer: nn.LSTM, packed: PackedSequence) -> Tensor:
    """Returns `layer(packed)[0].data`, computed in autocast's type or else in the weights'.

    It gains by computing the weights' gradient once, where torch does so at every step.
    """
    w_input, w_hidden, b_input, b_hidden = layer.parameters()
    inputs_SI = packed.data
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else w_input.dtype
    weights = (weight.to(dtype) for weight in (w_input, w_hidden, b_input + b_hidden))
    # The rows added to a step follow their sequences' ends, so nothing depends on them.
    sizes = [round_up(size, 8) for size in packed.batch_sizes.tolist()]
    added = torch.tensor(sizes) - packed.batch_sizes
    shifts_S = (added.cumsum(0) - added).repeat_interleave(packed.batch_sizes)
    rows_S = torch.arange(len(inputs_SI)) + shifts_S
    padded = inputs_SI.new_zeros(sum(sizes), inputs_SI.shape[1], dtype=dtype)
    padded.index_copy_(0, rows_S, inputs_SI.to(dtype))
    hidden: Tensor = _PackedLSTM.apply(padded, *weights, sizes)
    return hidden.index_select(0, rows_S).to(inputs_SI.dtype)


def _steps(sizes: list[int]) -> list[tuple[slice, slice | None]]:
    """Returns each step's rows, and the same sequences' rows in the step before, if any."""
    starts = [0, *accumulate(sizes)]
    return [
        (slice(starts[t], starts[t + 1]), slice(starts[t - 1], starts[t - 1] + size) if t else None)
        for t, size in enumerate(sizes)
    ]


class _PackedLSTM(torch.autograd.Function):
    """Matrix products use the operands' type, while gates and cells use at least float32."""

    @staticmethod
    def forward(
        ctx: Any, inputs_SI: Tensor, w_GI: Tensor, w_GK: Tensor, bias_G: Tensor, sizes: list[int]
    ) -> Tensor:
        width = w_GK.shape[1]
        exact = torch.promote_types(w_GK.dtype, torch.float32)
        sums_SG = torch.addmm(bias_G, inputs_SI, w_GI.T)
        hidden_SK = inputs_SI.new_empty(len(inputs_SI), width)
        cells_SK = torch.empty_like(hidden_SK, dtype=exact)
        ctx.sizes = sizes
        ctx.gates = []
        for now, before in _steps(sizes):
            if before:
                sums_SG[now].addmm_(hidden_SK[before], w_GK.T)
            gates = sums_SG[now].to(exact)
            i, f, u, o = gates.chunk(4, dim=1)
            # tanh x = 2σ(2x) - 1, so one pass of σ, which is quicker, makes all four gates.
            u.mul_(2)
            gates.sigmoid_()
            cell = torch.mul(i, u.mul_(2).sub_(1), out=cells_SK[now])
            if before:
                cell.addcmul_(f, cells_SK[before])
            tanh_cell = (2 * cell).sigmoid_().mul_(2).sub_(1)
            hidden_SK[now] = o * tanh_cell
            ctx.gates.append((gates, tanh_cell))
        ctx.save_for_backward(inputs_SI, w_GI, w_GK, hidden_SK, cells_SK)
        return hidden_SK

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs_SI, w_GI, w_GK, hidden_SK, cells_SK = ctx.saved_tensors
        d_hidden_SK = grads[0].to(cells_SK.dtype, copy=True)
        d_cells_SK = torch.zeros_like(cells_SK)
        d_sums_SG = inputs_SI.new_empty(len(inputs_SI), len(w_GK))
        one = cells_SK.new_ones(())
        steps = _steps(ctx.sizes)
        for (now, before), (gates, tanh_cell) in zip(steps[::-1], ctx.gates[::-1], strict=True):
            i, f, u, o = gates.chunk(4, dim=1)
            d_i, d_f, d_u, d_o = d_sums_SG[now].chunk(4, dim=1)
            slope_i, slope_f, _, slope_o = gates.addcmul(gates, gates, value=-1).chunk(4, dim=1)
            slope_u = one.addcmul(u, u, value=-1)
            slope_cell = one.addcmul(tanh_cell, tanh_cell, value=-1)
            d_cell = d_cells_SK[now].addcmul_(d_hidden_SK[now], slope_cell.mul_(o))
            torch.mul(d_hidden_SK[now], slope_o.mul_(tanh_cell), out=d_o)
            torch.mul(d_cell, slope_i.mul_(u), out=d_i)
            torch.mul(d_cell, slope_u.mul_(i), out=d_u)
            torch.mul(d_cell, slope_f.mul_(cells_SK[before] if before else 0), out=d_f)
            if before:
                torch.mul(d_cell, f, out=d_cells_SK[before])
                d_hidden_SK[before] += d_sums_SG[now] @ w_GK
        earlier_SK = torch.cat([hidden_SK[before or slice(0)] for _, before in steps])
        d_w_GK = d_sums_SG[ctx.sizes[0] :].T @ earlier_SK
        return d_sums_SG @ w_GI, d_sums_SG.T @ inputs_SI, d_w_GK, d_sums_SG.sum(0), None
