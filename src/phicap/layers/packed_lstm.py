"""An LSTM over packed sequences, with its gradient written out for the CPU.

There, torch's own makes a weight gradient at every step. This makes one for all steps.
Shapes: S steps of all sequences in packed order, P padded steps, I inputs, K width, G = 4K gates.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from phicap.layers.precision import product_type, round_up


def run_lstm(lstm: nn.LSTM, packed: PackedSequence) -> Tensor:
    """The hidden states (S, K) of a one-layer, one-way LSTM that starts from zero."""
    inputs_SI = packed.data
    if inputs_SI.device.type != "cpu":
        # Autocast has given cuDNN's LSTM float16 whatever it was asked for, and that overflows.
        with torch.autocast(inputs_SI.device.type, enabled=False):
            hidden_SK: Tensor = lstm(packed.to(next(lstm.parameters()).dtype))[0].data
        return hidden_SK.to(inputs_SI.dtype)
    w_input, w_hidden, b_input, b_hidden = lstm.parameters()
    kind = product_type(w_input)
    # The rows added to a step follow their sequences' ends, so nothing depends on them.
    sizes = [round_up(size, 8) for size in packed.batch_sizes.tolist()]
    added = torch.tensor(sizes) - packed.batch_sizes
    shifts_S = (added.cumsum(0) - added).repeat_interleave(packed.batch_sizes)
    rows_S = torch.arange(len(inputs_SI)) + shifts_S
    padded = inputs_SI.new_zeros(sum(sizes), inputs_SI.shape[1], dtype=kind)
    weights = (weight.to(kind) for weight in (w_input, w_hidden, b_input + b_hidden))
    padded.index_put_((rows_S,), inputs_SI.to(kind))
    hidden_PK: Tensor = _PackedLSTM.apply(padded, *weights, sizes)
    return hidden_PK.index_select(0, rows_S).to(inputs_SI.dtype)


def last_states(lstm: nn.LSTM, table_NI: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
    """The last hidden state after each sequence of rows of the table. None may be empty."""
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    ends = lengths.cumsum(0)
    places = (ends - lengths)[:, None] + torch.arange(int(lengths.max()))
    packed = pack_padded_sequence(places, lengths, batch_first=True, enforce_sorted=False)
    rows_S = torch.tensor(list(chain.from_iterable(sequences)))[packed.data]
    device = table_NI.device
    # Without its indices, so that the states come back in packed order on every device.
    inputs = PackedSequence(table_NI.index_select(0, rows_S.to(device)), packed.batch_sizes)
    return run_lstm(lstm, inputs).index_select(0, packed.data.argsort()[ends - 1].to(device))


def quick_tanh(values: Tensor) -> Tensor:
    """tanh x = 2σ(2x) - 1, and on the CPU σ is several times quicker. It has no gradient."""
    return (2 * values).sigmoid_().mul_(2).sub_(1)


def into_gates(sums_NG: Tensor) -> tuple[Tensor, ...]:
    """In place, and likewise, so that one pass over contiguous memory makes all four gates."""
    gates = _, _, new, _ = sums_NG.chunk(4, dim=1)
    new.mul_(2)
    sums_NG.sigmoid_()
    new.mul_(2).sub_(1)
    return gates


def _steps(sizes: list[int]) -> list[tuple[slice, slice | None]]:
    """Each step's rows, and the same sequences' rows in the step before."""
    starts = [0, *accumulate(sizes)]
    return [
        (slice(starts[t], starts[t + 1]), slice(starts[t - 1], starts[t - 1] + size) if t else None)
        for t, size in enumerate(sizes)
    ]


class _PackedLSTM(torch.autograd.Function):
    """The products take the operands' type. Gates and cells are in float32 at least."""

    @staticmethod
    def forward(
        ctx: Any, inputs_SI: Tensor, w_GI: Tensor, w_GK: Tensor, bias_G: Tensor, sizes: list[int]
    ) -> Tensor:
        width, exact = w_GK.shape[1], torch.promote_types(w_GK.dtype, torch.float32)
        sums_SG = torch.addmm(bias_G, inputs_SI, w_GI.T)
        hidden_SK = inputs_SI.new_empty(len(inputs_SI), width)
        cells_SK = torch.empty_like(hidden_SK, dtype=exact)
        ctx.gates = []
        for now, before in _steps(sizes):
            if before:
                sums_SG[now].addmm_(hidden_SK[before], w_GK.T)
            enter, forget, new, output = into_gates(sums_SG[now].to(exact))
            cell = torch.mul(enter, new, out=cells_SK[now])
            if before:
                cell.addcmul_(forget, cells_SK[before])
            squashed = quick_tanh(cell)
            hidden_SK[now] = output * squashed
            ctx.gates.append((enter, forget, new, output, squashed))
        ctx.sizes = sizes
        ctx.save_for_backward(inputs_SI, w_GI, w_GK, hidden_SK, cells_SK)
        return hidden_SK

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs_SI, w_GI, w_GK, hidden_SK, cells_SK = ctx.saved_tensors
        sigmoid_slope, tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        d_hidden_SK, d_cells_SK = grads[0].to(cells_SK.dtype, copy=True), torch.zeros_like(cells_SK)
        d_sums_SG = inputs_SI.new_empty(len(inputs_SI), len(w_GK))
        steps = _steps(ctx.sizes)
        for (now, before), gates in reversed(list(zip(steps, ctx.gates, strict=True))):
            enter, forget, new, output, squashed = gates
            d_enter, d_forget, d_new, d_output = d_sums_SG[now].chunk(4, dim=1)
            d_cell = d_cells_SK[now].add_(tanh_slope(d_hidden_SK[now] * output, squashed))
            d_output.copy_(sigmoid_slope(d_hidden_SK[now] * squashed, output))
            d_enter.copy_(sigmoid_slope(d_cell * new, enter))
            d_new.copy_(tanh_slope(d_cell * enter, new))
            if before:
                d_forget.copy_(sigmoid_slope(d_cell * cells_SK[before], forget))
                torch.mul(d_cell, forget, out=d_cells_SK[before])
                d_hidden_SK[before] += d_sums_SG[now] @ w_GK
            else:
                d_forget.zero_()
        earlier_SK = torch.cat([hidden_SK[before or slice(0)] for _, before in steps])
        d_w_GK = d_sums_SG[ctx.sizes[0] :].T @ earlier_SK
        return d_sums_SG @ w_GI, d_sums_SG.T @ inputs_SI, d_w_GK, d_sums_SG.sum(0), None
