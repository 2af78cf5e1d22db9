"""Photos are decoded on several threads, since Pillow lets go of Python's lock while it works."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

import torch
from PIL import Image

T = TypeVar("T")
R = TypeVar("R")
MOST_WORKERS = 8  # Each worker holds a whole photo in memory.


def in_workers(
    work: Callable[[T], R], batches: Iterable[Iterable[T]], ahead: bool
) -> Iterator[list[R]]:
    """Yields each batch's results. With `ahead`, the next batch is worked on meanwhile."""
    Image.init()  # A thread may miss a format while another is loading Pillow's plugins.
    with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_WORKERS)) as pool:
        started = (pool.map(work, batch) for batch in batches)
        if ahead:
            # Taking a pair starts the next batch, and the empty one at the end pairs with the last.
            for current, _ in pairwise(chain(started, [iter(())])):
                yield list(current)
        else:
            yield from map(list, started)
