"""What a process sets up before it works: its messages, its threads, and its place among ranks."""

import errno
import gc
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phicap import ranks
from phicap.allocator import keep_freed_memory
from phicap.errors import PhicapError

log = logging.getLogger("phicap")


class _Notes(logging.Handler):
    """Writes to standard error, above any progress bar. The first rank speaks for all."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        rank, _ = ranks.launched()
        if rank and record.name != log.name:
            return
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(f"rank {rank}: " * bool(rank) + level + record.getMessage(), file=sys.stderr)


def set_up_process() -> None:
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    gc.set_threshold(100_000)  # By default, it walks a large set's millions of captions many times.
    keep_freed_memory()
    warnings.filterwarnings("ignore", module="PIL")  # Of odd tags in photos that open all the same.


@contextmanager
def as_rank() -> Iterator[bool]:
    """For a command that ranks can share. Yields whether this one prints the results."""
    from phicap.devices import limit_threads

    limit_threads()
    with ranks.joined():
        yield ranks.rank() == 0


def explained(error: BaseException) -> str | None:
    """The message for a failure that a user can mend. Any other is a fault of the code."""
    if isinstance(error, PhicapError):
        return str(error)
    if isinstance(error, OSError):  # A full disk, or a folder that cannot be written.
        message = f"{error.filename or 'Cannot write'}: {error.strerror or error}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and _is_cached(error.filename):
            message += (
                " The cache's disk is full. Make room, or set PHICAP_CACHE to another folder."
            )
        return message
    return "There is not enough memory for this input." if isinstance(error, MemoryError) else None


def _is_cached(file: object) -> bool:
    from phicap.files import cache_root

    return Path(str(file)).is_relative_to(cache_root())
