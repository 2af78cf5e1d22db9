"""One training step: the loss of a batch, its gradient, and the update of the weights.

`across_ranks.py` has what changes when several processes share the batch.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from phicap.errors import DivergedError
from phicap.inputs.batch import ImageBatch
from phicap.nn.trainable import Loss, Trainable
from phicap.training.loader import Part
from phicap.training.state import TrainingState

USUAL_TOKENS = 10  # An example has about this many tokens.


class BatchLoss(NamedTuple):
    """Holds the loss of the whole batch, which is the same on every rank."""

    parts: dict[str, float]
    tokens: int
    flags: list[bool]
    """Each flag is true if any rank raised it."""


def train_step(
    state: TrainingState, gradient: "Gradient", parts: list[Part], size: int, flags: Sequence[bool]
) -> BatchLoss:
    """Updates the weights from one batch of `size` examples, and returns its loss."""
    settings = state.settings
    weights = list(state.model.parameters())
    state.optimizer.zero_grad()
    if settings.accumulate == 1:
        loss = gradient.add(parts[0], flags)
    else:
        loss = gradient.accumulate(parts, size, flags)
    require_finite(sum(loss.parts.values()), "training")
    state.scaler.unscale_(state.optimizer)
    if settings.max_gradient_norm:
        nn.utils.clip_grad_norm_(weights, settings.max_gradient_norm)
    if settings.max_gradient_value:
        nn.utils.clip_grad_value_(weights, settings.max_gradient_value)
    state.scaler.step(state.optimizer)
    state.scaler.update()
    state.schedule.step()

    position = state.position
    position.step += 1
    position.tokens += loss.tokens
    position.sums = {name: position.sums.get(name, 0) + part for name, part in loss.parts.items()}
    return loss


def require_finite(loss: float, kind: str) -> None:
    """Stops training if the loss is infinite or NaN. `kind` names the loss in the message."""
    if not math.isfinite(loss):
        raise DivergedError(f"The {kind} loss became {loss}.")


class Gradient:
    """Computes the gradient of a batch's mean loss in one process."""

    def __init__(
        self, model: Trainable[Any], precision: torch.dtype, scaler: torch.GradScaler
    ) -> None:
        self._device = next(model.parameters()).device
        self._scaler = scaler
        self._loss: Any = _LossOf(model, self._device, precision)
        self._ranks = 1

    def add(self, part: Part, flags: Sequence[bool] = ()) -> BatchLoss:
        """Adds the gradient of a batch that comes in one part to the weights' `grad`.

        The `flags` travel with the loss, which saves the ranks a message.
        """
        loss: Loss = self._loss(part.images, part.examples)
        sums = torch.stack(list(loss.parts.values()))
        self._scaler.scale(sums.sum() / loss.tokens).backward()
        # Reading all sums together makes the CPU wait for the device only once.
        parts = dict(zip(loss.parts, sums.tolist(), strict=True))
        return BatchLoss(parts, loss.tokens, list(flags))

    def accumulate(self, parts: Sequence[Part], size: int, flags: Sequence[bool] = ()) -> BatchLoss:
        """Sums the gradient of a batch of `size` examples, part by part, into a `grad` of zero.

        The tokens are counted only at the end, so until then the sums are divided by a guess.
        """
        guess = USUAL_TOKENS * size
        sums = []
        tokens = 0
        for part in parts:
            weight = 1 if part.is_own else 0
            with nullcontext() if part is parts[-1] else self._unshared():
                loss: Loss = self._loss(part.images, part.examples)
                part_sums: Tensor = torch.stack(list(loss.parts.values())) * weight
                self._scaler.scale(part_sums.sum() / guess).backward()
            sums.append(part_sums.detach())
            tokens += loss.tokens * weight
        own_totals = torch.tensor([*torch.stack(sums).sum(0).tolist(), tokens, *flags]).double()
        totals = self._summed_over_ranks(own_totals)
        all_sums = totals[: len(part_sums)].tolist()
        tokens, *raised = totals[len(part_sums) :].tolist()
        for weights in self._loss.parameters():
            if weights.grad is not None:
                weights.grad.mul_(self._ranks * guess / tokens)
        losses = dict(zip(loss.parts, all_sums, strict=True))
        return BatchLoss(losses, int(tokens), list(map(bool, raised)))

    def _unshared(self) -> AbstractContextManager[Any]:
        """Returns a context in which a backward pass sends nothing to other ranks."""
        return nullcontext()

    def _summed_over_ranks(self, values: Tensor) -> Tensor:
        """Returns the sum of all ranks' `values`, which for one process is its own."""
        return values


class _LossOf(nn.Module):
    """Runs the model under autocast."""

    def __init__(self, model: Trainable[Any], device: torch.device, precision: torch.dtype) -> None:
        super().__init__()
        self.model = model
        self.kind = device.type
        self.precision = precision

    def forward(self, images: ImageBatch, examples: Sequence[Any]) -> Loss:
        lowered = self.precision != torch.float32
        with torch.autocast(self.kind, self.precision) if lowered else nullcontext():
            loss: Loss = self.model(images, examples)
        return loss
