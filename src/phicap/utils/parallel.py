"""Shares Python's own work among processes, since its threads take turns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config

from phicap.utils.cpus import allowed_cpus
from phicap.utils.progress import in_batches

T = TypeVar("T")
R = TypeVar("R")
MOST_PROCESSES = 16
IDLE_SECONDS = 5  # A worker holds its memory until it has been idle for this long.


def in_processes(work: Callable[[T], R], items: Iterable[T], is_long: bool) -> Iterator[R]:
    """Yields each item's result, in order. Only work that `is_long` repays starting processes."""
    count = min(allowed_cpus(), MOST_PROCESSES) if is_long else 1
    if count == 1:
        yield from map(work, items)
        return
    with parallel_config("loky", idle_worker_timeout=IDLE_SECONDS):
        results = Parallel(count, return_as="generator", batch_size=1)
    yield from results(map(delayed(work), items))


def by_blocks(
    work: Callable[[list[T]], R],
    items: Sequence[T],
    size: int,
    is_long: bool,
    label: str,
    unit: str,
) -> Iterator[R]:
    """Yields the result of `work` on each block of `size` items, and shows the progress."""
    blocks = (list(items[start : start + size]) for start in range(0, len(items), size))
    results = in_processes(work, blocks, is_long)
    for _, result in zip(in_batches(items, size, label, unit), results, strict=True):
        yield result
