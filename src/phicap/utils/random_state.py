"""torch has one random state for the whole process, so its users must take turns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import RLock

import torch

_TURN = RLock()


@contextmanager
def own_random_state(gpus: Iterable[int | torch.device] = ()) -> Iterator[None]:
    """Waits until no other thread is in such a block, and restores the state afterwards."""
    with _TURN, torch.random.fork_rng(list(gpus)):
        yield
