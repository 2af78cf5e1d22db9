"""Training and captioning. What is done already is kept, so the script can be started again."""

import logging
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from phicap.pipelines.evaluate import results_file
from phicap.pipelines.train import train
from reproduction.plan import Job


@dataclass(frozen=True)
class Done:
    job: Job
    rows: dict[str, Path]
    """Each row's results file."""
    thresholds: dict[float, Path]
    """Likewise, on the validation split."""


def run_jobs(jobs: Sequence[Job], split: str, at_once: int) -> list[Done]:
    if at_once == 1:
        return [_run(job, split, None) for job in jobs]
    threads = max(1, torch.get_num_threads() // at_once)
    # A process for each job gives its memory back, and CUDA cannot be forked.
    with ProcessPoolExecutor(at_once, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(partial(_run, split=split, threads=threads), jobs))


def show_notes(prefix: str = "") -> None:
    logging.basicConfig(format=f"{prefix}%(message)s", force=True)
    logging.getLogger("phicap").setLevel(logging.INFO)


def _run(job: Job, split: str, threads: int | None) -> Done:
    if threads:
        torch.set_num_threads(threads)
        show_notes(f"{job.recipe.name}/{job.folder.name}: ")
    train(job.config)
    device = {"device": job.config.device}
    rows, thresholds = job.recipe.searches(job.model), job.threshold_searches()
    return Done(
        job,
        {row: results_file(job.folder, split, device | search) for row, search in rows.items()},
        {t: results_file(job.folder, "val", device | search) for t, search in thresholds.items()},
    )
