"""Progress of long work: a bar on a terminal, an occasional plain line in a log file."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


def in_batches(items: Sequence[T], size: int, label: str, unit: str) -> Iterator[Sequence[T]]:
    """Yields slices of `items`. Work that takes under a second shows nothing."""
    on_terminal = sys.stderr.isatty()
    last_line = time.monotonic()
    with tqdm(
        total=len(items), desc=label, unit=f" {unit}", leave=False, delay=1, disable=not on_terminal
    ) as bar:
        for start in range(0, len(items), size):
            if not on_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                log.info("%s: %d of %d %s", label, start, len(items), unit)
                last_line = time.monotonic()
            batch = items[start : start + size]
            yield batch
            bar.update(len(batch))
