"""Prepares an epoch's batches while the device works on the ones before."""

import math
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from phicap.inputs.batch import ImageBatch
from phicap.training.examples import Examples
from phicap.training.signals import STOPS
from phicap.utils import ranks
from phicap.utils.cpus import allowed_cpus

MOST_WORKERS = 8


@dataclass(frozen=True)
class Part:
    """Holds what one rank puts through the model at once."""

    images: ImageBatch
    examples: list[Any]
    is_own: bool
    """This is false for a stand-in, which lets a rank without a share join the backward pass."""

    def pin_memory(self) -> Self:
        """Pins the images' memory. `DataLoader` looks for a method of this name."""
        return replace(self, images=self.images.pin_memory())

    def to(self, device: torch.device) -> Self:
        """Returns the part with its images on the device."""
        return replace(self, images=self.images.to(device))


def parts_of(examples: Examples, batch: Sequence[int], count: int = 1) -> list[Part]:
    """Returns this rank's share of the batch, in at most `count` parts."""
    share = ranks.share(batch)
    rows = share or batch[:1]
    size = math.ceil(len(rows) / count)
    cuts = (rows[start : start + size] for start in range(0, len(rows), size))
    return [Part(*examples.batch(cut, torch.device("cpu")), bool(share)) for cut in cuts]


class _Batches(Dataset[list[Part]]):
    def __init__(self, examples: Examples, order: Tensor, size: int, parts: int) -> None:
        self.examples = examples
        self.order = order
        self.size = size
        self.parts = parts

    def __getitem__(self, start: int) -> list[Part]:
        """Augmentations are seeded by the batch, so a run that resumes draws the same ones."""
        batch = self.order[start : start + self.size].tolist()
        if not self.examples.images.photos:
            return parts_of(self.examples, batch, self.parts)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(hash((start, ranks.rank(), *batch)) % 2**63)
            return parts_of(self.examples, batch, self.parts)


@contextmanager
def batches(
    examples: Examples,
    order: Tensor,
    size: int,
    first: int,
    parts: int,
    workers: int | None,
    device: torch.device,
) -> Iterator[Iterator[list[Part]]]:
    """Yields the batches from the example at `first` on, each in parts that lie on the device.

    It stops their workers afterwards.
    """
    is_cuda = device.type == "cuda"
    has_photos = bool(examples.images.photos)
    if workers is None:  # Beside a model on the CPU, nothing gains by being ahead.
        spare = min(MOST_WORKERS, allowed_cpus() // ranks.size() - 1)
        workers = spare if is_cuda and has_photos and sys.platform == "linux" else 0
    workers = max(0, workers)
    loader = DataLoader(
        _Batches(examples, order, size, parts),
        batch_size=None,
        sampler=range(first, len(order), size),
        collate_fn=list,
        num_workers=workers,
        pin_memory=is_cuda,
        worker_init_fn=_leave_signals_to_the_job,
        multiprocessing_context="fork" if workers else None,  # A table cannot be pickled.
        generator=torch.Generator(),  # Drawing on the global generator would change dropout.
    )
    loading: Any = iter(loader)
    try:
        # Cached features need no process. Augmentations cannot share the generator with a thread.
        on_host = one_ahead(loading) if is_cuda and not (workers or has_photos) else loading
        yield ([part.to(device) for part in batch] for batch in on_host)
    finally:
        # torch stops them only once nothing refers to `loading`, but a traceback does. Python
        # would then wait for them at exit, since they ignore its SIGTERM.
        if workers:
            loading._shutdown_workers()


def one_ahead(items: Iterator[list[Part]]) -> Iterator[list[Part]]:
    """Yields the items, while a thread prepares the next one."""
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else -1
    # A new thread would pin its memory through the first GPU. A negative number selects none.
    with ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(gpu,)) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _leave_signals_to_the_job(_: int) -> None:
    """Keeps a worker alive, since a stopping job needs its batch to finish the step and save."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
