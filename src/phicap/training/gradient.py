"""The gradient of a batch's mean loss, whether it comes whole, or in ranks' shares and in parts."""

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

USUAL_TOKENS = 10  # Of an example.


class BatchLoss(NamedTuple):
    """Of the whole batch, and the same on every rank."""

    parts: dict[str, float]
    tokens: int
    flags: list[bool]
    """Each is whether any rank raised it."""


class Gradient:
    def __init__(
        self, model: Trainable[Any], precision: torch.dtype, scaler: torch.GradScaler
    ) -> None:
        self._device = next(model.parameters()).device
        self._scaler = scaler
        self._loss: Any = _LossOf(model, self._device, precision)
        if ranks.size() > 1:
            # A share may leave weights unused. Looking for them also keeps DDP from regrouping
            # the gradients after its first step, which would round otherwise after a resume.
            self._loss = nn.parallel.DistributedDataParallel(
                self._loss,
                process_group=distributed.new_group(backend="nccl")
                if self._device.type == "cuda"
                else ranks.group(),
                find_unused_parameters=True,
            )

    def add(self, part: Part, flags: Sequence[bool] = ()) -> BatchLoss:
        """Adds to the weights' `grad`. The `flags` ride along, to save the ranks a message."""
        loss: Loss = self._loss(part.images.to(self._device), part.examples)
        if ranks.size() == 1:
            self._scaler.scale(loss.mean).backward()
            sums = torch.stack(list(loss.parts.values())).tolist()  # One wait for all of them.
            return BatchLoss(dict(zip(loss.parts, sums, strict=True)), loss.tokens, list(flags))

        # DDP averages over ranks, but a rank with longer captions must count for more.
        means = torch.stack(list(loss.parts.values())) / loss.tokens
        counts = [(loss.counts or {}).get(name, loss.tokens) * part.is_own for name in loss.parts]
        own = torch.tensor(counts, dtype=torch.float64)
        others = own.new_tensor([loss.tokens * part.is_own, *flags])
        totals = torch.cat([own, own * means.detach().cpu(), others])
        distributed.all_reduce(totals, group=ranks.group())
        all_counts, all_sums, (tokens, *raised) = totals.split([len(own), len(own), len(others)])
        all_counts = all_counts.clamp(min=1)
        shares = on_device((ranks.size() * own / all_counts).to(means.dtype), self._device)
        self._scaler.scale((means * shares).sum()).backward()
        parts = dict(zip(loss.parts, (all_sums / all_counts * tokens).tolist(), strict=True))
        return BatchLoss(parts, int(tokens), list(map(bool, raised)))

    def accumulate(self, parts: Sequence[Part], size: int, flags: Sequence[bool] = ()) -> BatchLoss:
        """Likewise, into a `grad` of zero, for a batch of `size` examples.

        The tokens are counted only at the end, so until then the sums are divided by a guess.
        """
        guess, sums, tokens = USUAL_TOKENS * size, [], 0
        for part in parts:
            waits = ranks.size() > 1 and part is not parts[-1]
            with self._loss.no_sync() if waits else nullcontext():
                loss: Loss = self._loss(part.images.to(self._device), part.examples)
                own: Tensor = torch.stack(list(loss.parts.values())) * part.is_own
                self._scaler.scale(own.sum() / guess).backward()
            sums.append(own.detach())
            tokens += loss.tokens * part.is_own
        totals = torch.tensor([*torch.stack(sums).sum(0).tolist(), tokens, *flags]).double()
        if ranks.size() > 1:
            distributed.all_reduce(totals, group=ranks.group())
        all_sums, (tokens, *raised) = (x.tolist() for x in totals.split([len(own), 1 + len(flags)]))
        for weights in self._loss.parameters():
            if weights.grad is not None:
                weights.grad.mul_(ranks.size() * guess / tokens)
        losses = dict(zip(loss.parts, all_sums, strict=True))
        return BatchLoss(losses, int(tokens), list(map(bool, raised)))


class _LossOf(nn.Module):
    """The model under autocast."""

    def __init__(self, model: Trainable[Any], device: torch.device, precision: torch.dtype) -> None:
        super().__init__()
        self.model, self.kind, self.precision = model, device.type, precision
        # Told to look for unused weights, DDP prints a warning if it finds none.
        self.unused = nn.Parameter(torch.zeros(1, device=device))

    def forward(self, images: ImageBatch, examples: Sequence[Any]) -> Loss:
        lowered = self.precision != torch.float32
        with torch.autocast(self.kind, self.precision) if lowered else nullcontext():
            loss: Loss = self.model(images, examples)
        return loss
