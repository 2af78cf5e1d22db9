"""What a sweep needs of submitit, beyond what Hydra's launcher does with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn, JobStatus
from submitit.core.utils import UncompletedJobError

# Hydra's own default is 0, with which a job that reaches its time limit is never requeued.
REQUEUES = "hydra.launcher.max_num_timeout=20"


def with_requeues(overrides: Sequence[str]) -> list[str]:
    """Before the user's, which therefore win."""
    return [REQUEUES, *overrides] if "hydra/launcher=submitit_slurm" in overrides else [*overrides]


@contextmanager
def outliving_lost_jobs(score: float) -> Iterator[None]:
    """The launcher would give up on all jobs at the first that was killed. That gets `score`."""
    results = submitit.Job.results

    def results_or_score(job: Any) -> list[Any]:
        try:
            return results(job)
        except UncompletedJobError:
            return [JobReturn(status=JobStatus.COMPLETED, _return_value=score)]

    with patch.object(submitit.Job, "results", results_or_score):
        yield


def tasks_as_ranks() -> Any:
    """Inside a job, sets the variables that torchrun would. Returns the job's log file, if any."""
    if "SUBMITIT_FOLDER" not in os.environ:
        return None
    job = submitit.JobEnvironment()
    if job.num_tasks > 1:
        ranks = submitit.helpers.TorchDistributedEnvironment()
        ranks.export(set_cuda_visible_devices=False, overwrite=True)
    return job.paths.stderr
