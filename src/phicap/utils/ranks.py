"""The processes that share one job, under torchrun or Slurm. Without those, there is one.

Every rank runs the same code, and must reach the calls here in the same order.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from phicap.errors import PhicapError, first_line

T = TypeVar("T")
# The other ranks may wait long while the first waits for another job's cache. A long timeout does
# no harm, because a dead rank is noticed at once.
PATIENCE = timedelta(days=7)
RENDEZVOUS = timedelta(minutes=15)  # All ranks have this long to start, even on a slow disk.

_rank = 0
_size = 1
_group: Any = None


def rank() -> int:
    """Returns this process's number among the ranks, from 0."""
    return _rank


def size() -> int:
    """Returns the number of ranks."""
    return _size


def group() -> Any:
    """Returns the gloo process group, which carries messages between all ranks."""
    return _group


def srun_tasks() -> int:
    """Returns how many tasks `srun` started, or 1 if the ranks are numbered already."""
    return 1 if "WORLD_SIZE" in os.environ else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def _number_sruns_tasks() -> None:
    """Sets the environment variables that torchrun would set, from those of Slurm."""
    slurm = {name.removeprefix("SLURM_"): value for name, value in os.environ.items()}
    nodes = re.sub(r"\[(\d+)[^\]]*\]", r"\1", slurm["STEP_NODELIST"])  # gpu[07-09] begins at gpu07.
    port = 20_000 + (100 * int(slurm["JOB_ID"]) + int(slurm["STEP_ID"])) % 12_000
    os.environ.setdefault("MASTER_ADDR", nodes.partition(",")[0])
    os.environ.setdefault("MASTER_PORT", str(port))
    os.environ.update(
        RANK=slurm["PROCID"], LOCAL_RANK=slurm["LOCALID"], WORLD_SIZE=slurm["STEP_NUM_TASKS"]
    )


def launched() -> tuple[int, int]:
    """Returns the rank and the number of ranks that the launcher gave this process."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) < 2:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


@contextmanager
def joined() -> Iterator[None]:
    """Connects this process to the job's other ranks, if it has any, for the block.

    Messages go through gloo on any device. Only CUDA's gradients have a group of their own.
    """
    global _group
    by_srun = srun_tasks() > 1
    if by_srun:
        _number_sruns_tasks()
    if launched() == (0, 1):
        yield
        return
    from torch import distributed

    try:
        distributed.init_process_group("gloo", timeout=RENDEZVOUS)
        _group = distributed.new_group(timeout=PATIENCE)
    except (ValueError, RuntimeError) as error:
        raise PhicapError(
            f"The ranks cannot reach each other: {first_line(error)}\nOn several nodes, name the "
            "network interface that joins them, as in GLOO_SOCKET_IFNAME=eth0."
        ) from error
    try:
        with _being(*launched()):
            if by_srun and len(set(gathered(tuple(sys.argv[1:])))) > 1:
                raise PhicapError(
                    "srun's tasks are the ranks of one job, but their commands differ. To make "
                    "each a job of its own, set WORLD_SIZE=1 and give each its device."
                )
            yield
    except RuntimeError as error:
        if "gloo/transport" not in str(error):  # gloo's errors have no class of their own.
            raise
        raise PhicapError("Another rank has stopped. Its own message says why.") from error
    # This is skipped after a failure: under NCCL it waits for the other ranks, which may be waiting
    # for this one.
    distributed.destroy_process_group()


def on_first(work: Callable[[], T]) -> T:
    """Runs `work` on the first rank, as if it were alone. All ranks get its result or error."""
    if _size == 1:
        return work()
    from torch import distributed

    outcome: list[Any] = [None, None]  # The result and the error, which the broadcast fills in.
    if _rank == 0:
        try:
            with alone():
                outcome[0] = work()
        except (PhicapError, OSError) as error:
            outcome[1] = error
    distributed.broadcast_object_list(outcome.copy() if _rank == 0 else outcome, group=_group)
    if outcome[1] is not None:
        raise outcome[1]
    result: T = outcome[0]
    return result


@contextmanager
def first_holds(lock: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Has the first rank hold the lock that `lock` returns, while all ranks run the block."""
    with ExitStack() as held:

        def take() -> None:
            held.enter_context(lock())

        on_first(take)
        yield


def gathered(value: T) -> list[T]:
    """Returns every rank's `value`, in the order of the ranks."""
    if _size == 1:
        return [value]
    from torch import distributed

    values: list[Any] = [None] * _size
    distributed.all_gather_object(values, value, group=_group)
    return values


def alone() -> AbstractContextManager[None]:
    """Within the block, this rank works as if there were no others, and waits for none."""
    return _being(0, 1)


def require_shared(path: Path) -> None:
    """Refuses a file of the cache that the first rank has made, if this rank cannot see it."""
    if _rank and not path.exists():
        raise PhicapError(f"{path} is not here. Set PHICAP_CACHE to a shared folder.")


def share(items: Sequence[T]) -> Sequence[T]:
    """Returns this rank's stretch of `items`. With fewer items than ranks, some get none."""
    return items[len(items) * _rank // _size : len(items) * (_rank + 1) // _size]


@contextmanager
def _being(rank: int, size: int) -> Iterator[None]:
    """Makes this process count as that rank of `size` ranks within the block."""
    global _rank, _size
    before = _rank, _size
    _rank, _size = rank, size
    try:
        yield
    finally:
        _rank, _size = before
