"""torch has one random state for the whole process, so its users must take turns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import RLock

import torch

_TURN = RLock()


@contextmanager
def own_random_state(gpus: Iterable[int | torch.device] = ()) -> Iterator[None]:
    """Gives the block torch's random state to itself, and restores the state afterwards.

    It first waits until no other thread is in such a block.
    """
    with _TURN, torch.random.fork_rng(list(gpus)):
        yield
