"""The gradient of a batch that several ranks share, which equals that of one rank on all of it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, distributed, nn

from phicap.nn.trainable import Loss, Trainable
from phicap.training.loader import Part
from phicap.training.step import BatchLoss, Gradient
from phicap.utils import ranks
from phicap.utils.devices import on_device


def gradient_for(
    model: Trainable[Any], precision: torch.dtype, scaler: torch.GradScaler
) -> Gradient:
    """Returns the way to compute the model's gradient with as many ranks as the job has."""
    kind = GradientAcrossRanks if ranks.size() > 1 else Gradient
    return kind(model, precision, scaler)


class GradientAcrossRanks(Gradient):
    """Each rank computes the gradient of its share of a batch, and DDP averages those."""

    def __init__(
        self, model: Trainable[Any], precision: torch.dtype, scaler: torch.GradScaler
    ) -> None:
        super().__init__(model, precision, scaler)
        self._ranks = ranks.size()
        is_cuda = self._device.type == "cuda"
        group = distributed.new_group(backend="nccl") if is_cuda else ranks.group()
        # Told to look for unused weights, DDP prints a warning if it finds none.
        self._loss.unused = nn.Parameter(torch.zeros(1, device=self._device))
        # A share may leave weights unused. Looking for them also keeps DDP from regrouping
        # the gradients after its first step, which would round otherwise after a resume.
        self._loss = nn.parallel.DistributedDataParallel(
            self._loss, process_group=group, find_unused_parameters=True
        )

    def add(self, part: Part, flags: Sequence[bool] = ()) -> BatchLoss:
        """Weighs this rank's loss by its share of the batch's tokens.

        DDP takes a plain mean over ranks, but a rank with longer captions must count for more.
        """
        loss: Loss = self._loss(part.images, part.examples)
        weight = 1 if part.is_own else 0
        means = torch.stack(list(loss.parts.values())) / loss.tokens
        stated_counts = loss.counts or {}
        counts = [stated_counts.get(name, loss.tokens) * weight for name in loss.parts]
        rank_counts = torch.tensor(counts, dtype=torch.float64)
        rank_sums = rank_counts * means.detach().cpu()
        tokens_and_flags = rank_counts.new_tensor([loss.tokens * weight, *flags])

        totals = self._summed_over_ranks(torch.cat([rank_counts, rank_sums, tokens_and_flags]))
        lengths = [len(rank_counts), len(rank_sums), len(tokens_and_flags)]
        all_counts, all_sums, (tokens, *raised) = totals.split(lengths)
        all_counts = all_counts.clamp(min=1)

        shares = on_device((self._ranks * rank_counts / all_counts).to(means.dtype), self._device)
        self._scaler.scale((means * shares).sum()).backward()
        parts = dict(zip(loss.parts, (all_sums / all_counts * tokens).tolist(), strict=True))
        return BatchLoss(parts, int(tokens), list(map(bool, raised)))

    def _unshared(self) -> AbstractContextManager[Any]:
        without_messages: AbstractContextManager[Any] = self._loss.no_sync()
        return without_messages

    def _summed_over_ranks(self, values: Tensor) -> Tensor:
        distributed.all_reduce(values, group=ranks.group())
        return values
