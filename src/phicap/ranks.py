"""The processes that share one job, under torchrun or Slurm. Without those, there is one.

Every rank runs the same code, and must reach the calls here in the same order.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from phicap.errors import PhicapError, first_line

T = TypeVar("T")
# The others wait while the first rank waits for another job's cache. A dead rank shows at once.
PATIENCE = timedelta(days=7)

_rank, _size = 0, 1


def rank() -> int:
    return _rank


def size() -> int:
    return _size


def launched() -> tuple[int, int]:
    """The rank and the number of ranks that the launcher gave this process."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) < 2:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


@contextmanager
def joined() -> Iterator[None]:
    """Messages go through gloo on any device. Only CUDA's gradients have a group of their own."""
    if launched() == (0, 1):
        yield
        return
    from torch import distributed

    try:
        distributed.init_process_group("gloo", timeout=PATIENCE)
    except (ValueError, RuntimeError) as error:
        raise PhicapError(f"The ranks cannot reach each other: {first_line(error)}") from error
    try:
        with _being(*launched()):
            yield
    except RuntimeError as error:
        if "gloo/transport" not in str(error):  # gloo's errors have no class of their own.
            raise
        raise PhicapError("Another rank has stopped. Its own message says why.") from error
    finally:
        distributed.destroy_process_group()


def on_first(work: Callable[[], T]) -> T:
    """The first rank does `work`, as if alone. All get its result, or its error."""
    if _size == 1:
        return work()
    from torch import distributed

    outcome: list[Any] = [None, None]
    if _rank == 0:
        try:
            with _being(0, 1):
                outcome[0] = work()
        except (PhicapError, OSError) as error:
            outcome[1] = error
    distributed.broadcast_object_list(outcome.copy() if _rank == 0 else outcome)
    if outcome[1] is not None:
        raise outcome[1]
    result: T = outcome[0]
    return result


@contextmanager
def first_holds(lock: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    with ExitStack() as held:

        def take() -> None:
            held.enter_context(lock())

        on_first(take)
        yield


def gathered(value: T) -> list[T]:
    """Each rank's `value`."""
    if _size == 1:
        return [value]
    from torch import distributed

    values: list[Any] = [None] * _size
    distributed.all_gather_object(values, value)
    return values


def share(items: Sequence[T]) -> Sequence[T]:
    """This rank's stretch of `items`. It is empty for some if there are fewer than ranks."""
    return items[len(items) * _rank // _size : len(items) * (_rank + 1) // _size]


@contextmanager
def _being(rank: int, size: int) -> Iterator[None]:
    global _rank, _size
    before, (_rank, _size) = (_rank, _size), (rank, size)
    try:
        yield
    finally:
        _rank, _size = before
