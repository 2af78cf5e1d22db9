"""The gradient of a batch's mean loss, whether one rank has the batch or several share it."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn

from phicap.inputs.batch import ImageBatch
from phicap.nn.trainable import Loss, Trainable
from phicap.training.examples import Examples
from phicap.utils import ranks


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
        self._loss: nn.Module = _LossOf(model, self._device, precision)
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

    def add(
        self, examples: Examples, batch: Sequence[int], flags: Sequence[bool] = ()
    ) -> BatchLoss:
        """Adds to the weights' `grad`. The `flags` ride along, to save the ranks a message."""
        share = ranks.share(batch)
        # A rank without a share must still join in the backward pass. It weighs nothing.
        loss: Loss = self._loss(*examples.batch(share or batch[:1], self._device))
        if ranks.size() == 1:
            self._scaler.scale(loss.mean).backward()
            return BatchLoss({x: y.item() for x, y in loss.parts.items()}, loss.tokens, list(flags))

        # DDP averages over ranks, but a rank with longer captions must count for more.
        means = torch.stack(list(loss.parts.values())) / loss.tokens
        counts = [(loss.counts or {}).get(name, loss.tokens) * bool(share) for name in loss.parts]
        own = torch.tensor(counts, dtype=torch.float64)
        others = own.new_tensor([loss.tokens * bool(share), *flags])
        totals = torch.cat([own, own * means.detach().cpu(), others])
        distributed.all_reduce(totals, group=ranks.group())
        all_counts, sums, (tokens, *raised) = totals.split([len(own), len(own), len(others)])
        all_counts = all_counts.clamp(min=1)
        weighted: Tensor = means * (ranks.size() * own / all_counts).to(means)
        self._scaler.scale(weighted.sum()).backward()
        parts = dict(zip(loss.parts, (sums / all_counts * tokens).tolist(), strict=True))
        return BatchLoss(parts, int(tokens), list(map(bool, raised)))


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
