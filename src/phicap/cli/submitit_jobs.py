"""What a sweep needs of submitit, beyond what Hydra's launcher does with it."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn, JobStatus
from submitit.core.utils import FailedJobError, UncompletedJobError

from phicap.errors import PhicapError

# Hydra's own default is 0, with which a job that reaches its time limit is never requeued.
REQUEUES = "hydra.launcher.max_num_timeout=20"

log = logging.getLogger(__name__)


def with_requeues(overrides: Sequence[str]) -> list[str]:
    """Before the user's, which therefore win."""
    return [REQUEUES, *overrides] if "hydra/launcher=submitit_slurm" in overrides else [*overrides]


@contextmanager
def watching_jobs(score: float) -> Iterator[dict[str, str]]:
    """Yields the logs of the jobs that end without a result, by id. Those get `score`.

    The launcher alone would give up on all jobs at the first that is killed.
    """
    results, seen, lost = submitit.Job.results, set(), {}

    def results_or_score(job: Any) -> list[Any]:
        log_file = str(job.task(0).paths.stderr)
        if job.job_id not in seen:
            seen.add(job.job_id)
            log.info("Waiting for job %s. Its log is %s", job.job_id, log_file)
        try:
            return results(job)
        except UncompletedJobError:
            lost[job.job_id] = log_file
            return [JobReturn(status=JobStatus.COMPLETED, _return_value=score)]

    try:
        with patch.object(submitit.Job, "results", results_or_score):
            yield lost
    except FailedJobError as error:
        raise PhicapError(f"Slurm did not take the jobs: {str(error).strip()}") from error
    except RuntimeError as error:
        if "srun" not in str(error):
            raise
        raise PhicapError("The launcher needs Slurm: there is no `srun` on the PATH.") from error


def tasks_as_ranks() -> str | None:
    """Inside a job, sets the variables that torchrun would. Returns the job's log file, if any."""
    if "SUBMITIT_FOLDER" not in os.environ:
        return None
    job = submitit.JobEnvironment()
    if job.num_tasks > 1:
        ranks = submitit.helpers.TorchDistributedEnvironment()
        ranks.export(set_cuda_visible_devices=False, overwrite=True)
    return str(job.paths.stderr)
