"""Sets up a process before it works: its messages, its threads, and its place among ranks."""

import atexit
import gc
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from phicap.utils import ranks
from phicap.utils.allocator import keep_freed_memory
from phicap.utils.terminal import printable

log = logging.getLogger("phicap")


class _Notes(logging.Handler):
    """Writes to standard error, above any progress bar. The first rank speaks for all."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        rank, _ = ranks.launched()
        if rank and record.name != log.name:
            return
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        message = printable(record.getMessage())
        speaker = f"rank {rank}: " if rank else ""
        tqdm.write(speaker + level + message, file=sys.stderr)


class PrintableStream:
    """Stands in for a stream, and spells out the control characters of all that is printed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _skip_last_collection() -> None:
    """At exit, the garbage collector would walk all of torch once more, for nothing.

    Triton, which torchvision imports, prints a long list of leaks if that walk is skipped.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def set_up_process() -> None:
    log.handlers = [_Notes()]
    log.propagate = False
    log.setLevel(logging.INFO)
    # By default, the garbage collector walks a large set's millions of captions many times.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    keep_freed_memory()
    # Pillow warns of odd tags in photos that open all the same.
    warnings.filterwarnings("ignore", module="PIL")


@contextmanager
def as_rank() -> Iterator[bool]:
    """Joins the ranks that share a command, and yields whether this one prints the results."""
    from phicap.utils.devices import limit_threads

    limit_threads()
    with ranks.joined():
        yield ranks.rank() == 0
