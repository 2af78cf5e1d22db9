"""Computes the gradient of a batch's mean loss, which may be split among ranks and into parts."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn

from phicap.inputs.batch import ImageBatch
from phicap.nn.trainable import Loss, Trainable
from phicap.training.loader import Part
from phicap.utils import ranks
from phicap.utils.devices import on_device

USUAL_TOKENS = 10  # An example has about this many tokens.


class BatchLoss(NamedTuple):
    """Holds the loss of the whole batch, which is the same on every rank."""

    parts: dict[str, float]
    tokens: int
    flags: list[bool]
    """Each flag is true if any rank raised it."""


class Gradient:
    def __init__(
        self, model: Trainable[Any], precision: torch.dtype, scaler: torch.GradScaler
    ) -> None:
        self._device = next(model.parameters()).device
        self._scaler = scaler
        self._loss: Any = _LossOf(model, self._device, precision)
        if ranks.size() > 1:
            is_cuda = self._device.type == "cuda"
            group = distributed.new_group(backend="nccl") if is_cuda else ranks.group()
            # A share may leave weights unused. Looking for them also keeps DDP from regrouping
            # the gradients after its first step, which would round otherwise after a resume.
            self._loss = nn.parallel.DistributedDataParallel(
                self._loss, process_group=group, find_unused_parameters=True
            )

    def add(self, part: Part, flags: Sequence[bool] = ()) -> BatchLoss:
        """Adds the gradient of a batch that comes in one part to the weights' `grad`.

        The `flags` travel with the loss, which saves the ranks a message.
        """
        loss: Loss = self._loss(part.images.to(self._device), part.examples)
        if ranks.size() > 1:
            return self._add_across_ranks(loss, part.is_own, flags)
        self._scaler.scale(loss.mean).backward()
        # Stacking the sums makes the CPU wait for the device only once.
        sums = torch.stack(list(loss.parts.values())).tolist()
        return BatchLoss(dict(zip(loss.parts, sums, strict=True)), loss.tokens, list(flags))

    def _add_across_ranks(self, loss: Loss, is_own: bool, flags: Sequence[bool]) -> BatchLoss:
        """Weighs this rank's loss by its share of the batch's tokens.

        DDP takes a plain mean over ranks, but a rank with longer captions must count for more.
        """
        weight = 1 if is_own else 0
        means = torch.stack(list(loss.parts.values())) / loss.tokens
        stated_counts = loss.counts or {}
        counts = [stated_counts.get(name, loss.tokens) * weight for name in loss.parts]
        rank_counts = torch.tensor(counts, dtype=torch.float64)
        rank_sums = rank_counts * means.detach().cpu()
        tokens_and_flags = rank_counts.new_tensor([loss.tokens * weight, *flags])

        totals = torch.cat([rank_counts, rank_sums, tokens_and_flags])
        distributed.all_reduce(totals, group=ranks.group())
        lengths = [len(rank_counts), len(rank_sums), len(tokens_and_flags)]
        all_counts, all_sums, (tokens, *raised) = totals.split(lengths)
        all_counts = all_counts.clamp(min=1)

        shares = on_device((ranks.size() * rank_counts / all_counts).to(means.dtype), self._device)
        self._scaler.scale((means * shares).sum()).backward()
        parts = dict(zip(loss.parts, (all_sums / all_counts * tokens).tolist(), strict=True))
        return BatchLoss(parts, int(tokens), list(map(bool, raised)))

    def accumulate(self, parts: Sequence[Part], size: int, flags: Sequence[bool] = ()) -> BatchLoss:
        """Sums the gradient of a batch of `size` examples, part by part, into a `grad` of zero.

        The tokens are counted only at the end, so until then the sums are divided by a guess.
        """
        guess = USUAL_TOKENS * size
        sums = []
        tokens = 0
        for part in parts:
            weight = 1 if part.is_own else 0
            waits = ranks.size() > 1 and part is not parts[-1]
            with self._loss.no_sync() if waits else nullcontext():
                loss: Loss = self._loss(part.images.to(self._device), part.examples)
                part_sums: Tensor = torch.stack(list(loss.parts.values())) * weight
                self._scaler.scale(part_sums.sum() / guess).backward()
            sums.append(part_sums.detach())
            tokens += loss.tokens * weight
        totals = torch.tensor([*torch.stack(sums).sum(0).tolist(), tokens, *flags]).double()
        if ranks.size() > 1:
            distributed.all_reduce(totals, group=ranks.group())
        all_sums = totals[: len(part_sums)].tolist()
        tokens, *raised = totals[len(part_sums) :].tolist()
        for weights in self._loss.parameters():
            if weights.grad is not None:
                weights.grad.mul_(ranks.size() * guess / tokens)
        losses = dict(zip(loss.parts, all_sums, strict=True))
        return BatchLoss(losses, int(tokens), list(map(bool, raised)))


class _LossOf(nn.Module):
    """Runs the model under autocast."""

    def __init__(self, model: Trainable[Any], device: torch.device, precision: torch.dtype) -> None:
        super().__init__()
        self.model = model
        self.kind = device.type
        self.precision = precision
        # Told to look for unused weights, DDP prints a warning if it finds none.
        self.unused = nn.Parameter(torch.zeros(1, device=device))

    def forward(self, images: ImageBatch, examples: Sequence[Any]) -> Loss:
        lowered = self.precision != torch.float32
        with torch.autocast(self.kind, self.precision) if lowered else nullcontext():
            loss: Loss = self.model(images, examples)
        return loss
