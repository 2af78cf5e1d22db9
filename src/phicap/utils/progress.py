"""Progress of long work: a bar on a terminal, an occasional plain line in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

from tqdm import tqdm

from phicap.utils import ranks
from phicap.utils.terminal import printable_field

T = TypeVar("T")
R = TypeVar("R")
SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


def in_batches(
    items: Sequence[T], size: int, label: str, unit: str, first: int = 0
) -> Iterator[Sequence[T]]:
    """Yields slices of `items`, from `first` on. Work that takes under a second shows nothing."""
    on_terminal = sys.stderr.isatty() and ranks.launched()[0] == 0
    last_line = time.monotonic()
    with tqdm(
        total=len(items),
        initial=first,
        desc=printable_field(label),
        unit=f" {unit}",
        leave=False,
        delay=1,
        disable=not on_terminal,
    ) as bar:
        for start in range(first, len(items), size):
            if not on_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                log.info("%s: %d of %d %s", label, start, len(items), unit)
                last_line = time.monotonic()
            batch = items[start : start + size]
            yield batch
            bar.update(len(batch))


def shared_batches(
    work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T], size: int, label: str, unit: str
) -> list[R]:
    """Returns the results of `work` on each batch of `items`, joined in order.

    The ranks take the batches in turn, and every rank gets all results. The batches are those that
    one rank alone would make, so the results do not depend on the number of ranks.
    """
    start = size * ranks.rank()
    results_of_rank = []
    for items_of_round in in_batches(items, size * ranks.size(), label, unit):
        batch = items_of_round[start : start + size]
        if batch:
            results_of_rank.append(work(batch))
    joined: list[R] = []
    for results_of_round in zip_longest(*ranks.gathered(results_of_rank), fillvalue=()):
        for results in results_of_round:
            joined.extend(results)
    return joined


def shared_stream(
    work: Callable[[Iterator[T]], Iterator[R]], items: Sequence[T], size: int, label: str, unit: str
) -> Iterator[R]:
    """Yields each item's result in order, as soon as all before it are done.

    `work` turns a stream of items into one of as many results. The ranks take batches of `size`
    items in turn, and every rank gets all results.
    """
    if ranks.size() == 1:
        yield from work(chain.from_iterable(in_batches(items, 1, label, unit)))
        return
    round_size = size * ranks.size()
    first = size * ranks.rank()
    batches = (items[start : start + size] for start in range(first, len(items), round_size))
    results = work(chain.from_iterable(batches))
    for items_of_round in in_batches(items, round_size, label, unit):
        with ranks.alone():
            own = list(islice(results, len(items_of_round[first : first + size])))
        yield from chain.from_iterable(ranks.gathered(own))
