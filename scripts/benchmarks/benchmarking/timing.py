"""Timing one side of a job, in a process of its own."""

import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchmarking.arithmetic import product_rate
from benchmarking.jobs import Setting, Work
from phicap.cli.job import set_up_process
from phicap.utils.devices import limit_threads

R = TypeVar("R")
Job = Callable[[Setting], Work]
MOST_REPEATS, ENOUGH_SECONDS = 5, 25


class Measure(NamedTuple):
    seconds: float
    gigabytes: float
    result: Any
    operations: int | None
    rate: float | None
    """Of the large product in the job's precision: its mean before and after."""


def apart(function: Callable[..., R], *arguments: Any) -> R:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(job: Job, setting: Setting) -> Measure:
    """A short job is repeated, and its median counts."""
    set_up_process()  # The baseline too gets what that does for speed.
    limit_threads()
    work, times = job(setting), list[float]()
    before = product_rate(work.precision) if work.operations else 0
    while len(times) < MOST_REPEATS and sum(times) < ENOUGH_SECONDS:
        started = time.perf_counter()
        result = work.run()
        times.append(time.perf_counter() - started)
    found = Measure(statistics.median(times), _peak_gigabytes(), result, None, None)
    if not work.operations:
        return found
    rate = (before + product_rate(work.precision)) / 2
    return found._replace(operations=work.operations(), rate=rate)


def _peak_gigabytes() -> float:
    """Of this process or its largest child. Its own `ru_maxrss` would start at its parent's."""
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e9
