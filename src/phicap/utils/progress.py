"""Progress of long work: a bar on a terminal, an occasional plain line in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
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
    """What `work` makes of each batch, joined in order. The ranks take turns, and all get it all.

    The batches are those of one rank alone, so the results do not depend on how many there are.
    """
    rounds = in_batches(items, size * ranks.size(), label, unit)
    own = [work(batch) for each in rounds if (batch := each[size * ranks.rank() :][:size])]
    in_turn = zip_longest(*ranks.gathered(own), fillvalue=())
    return [result for each in in_turn for batch in each for result in batch]
