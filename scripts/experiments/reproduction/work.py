"""Training and captioning. What is done already is kept, so the script can be started again."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import torch

from phicap.pipelines.evaluate import results_file
from phicap.pipelines.train import train
from reproduction.plan import Job

T = TypeVar("T")


@dataclass(frozen=True)
class Done:
    job: Job
    rows: dict[tuple[bool, str], Path]
    """The results files, by whether search was guarded and by their row."""
    thresholds: dict[float, Path]
    """Likewise, on the validation split."""


def run_jobs(jobs: Sequence[Job], split: str, at_once: int) -> list[Done]:
    return in_processes([(job.folder, partial(_run, job, split)) for job in jobs], at_once)


def in_processes(tasks: Sequence[tuple[Path, Callable[[], T]]], at_once: int) -> list[T]:
    """Each task comes with its run folder, which marks its notes."""
    if at_once == 1:
        return [task() for _, task in tasks]
    threads = max(1, torch.get_num_threads() // at_once)
    # A process for each job gives its memory back, and CUDA cannot be forked.
    with ProcessPoolExecutor(at_once, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(partial(_in_worker, threads=threads), tasks))


def show_notes(prefix: str = "") -> None:
    logging.basicConfig(format=f"{prefix.replace('%', '%%')}%(message)s", force=True)
    logging.getLogger("phicap").setLevel(logging.INFO)


def _in_worker(task: tuple[Path, Callable[[], T]], threads: int) -> T:
    torch.set_num_threads(threads)
    show_notes(f"{task[0].parent.name}/{task[0].name}: ")
    return task[1]()


def _run(job: Job, split: str) -> Done:
    train(job.config)
    device = {"device": job.config.device}
    thresholds = job.threshold_searches()
    rows = {
        (guarded, row): search
        for guarded in (False, True)
        for row, search in job.recipe.searches(job.model, guarded).items()
    }
    return Done(
        job,
        {row: results_file(job.folder, split, device | search) for row, search in rows.items()},
        {t: results_file(job.folder, "val", device | search) for t, search in thresholds.items()},
    )
