"""What a sweep needs of submitit, beyond what Hydra's launcher does with it."""

import logging
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn, JobStatus
from submitit.core.utils import FailedJobError, UncompletedJobError

from phicap.errors import PhicapError

# Hydra's own default is 0, with which a job that reaches its time limit is never requeued.
REQUEUES = "hydra.launcher.max_num_timeout=20"
SECONDS_BETWEEN_ASKING = 30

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
        with suppress(UncompletedJobError):
            if _ended_with_a_result(job):
                found = results(job)
                if all(each.status == JobStatus.COMPLETED for each in found):
                    return found
                log.error("Job %s crashed: %r", job.job_id, found[0]._return_value)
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


def _ended_with_a_result(job: Any) -> bool:
    """Waits. submitit asks only `sacct`, which knows nothing where Slurm keeps no accounts."""
    asked, absences = time.monotonic(), 0
    while not job.done():
        time.sleep(1)
        if isinstance(job, submitit.SlurmJob) and time.monotonic() - asked > SECONDS_BETWEEN_ASKING:
            asked, absences = time.monotonic(), 0 if _is_queued(job.job_id) else absences + 1
            if absences > 1:  # Twice, because a network disk may show the result late.
                return False
    return True


def _is_queued(job_id: str) -> bool:
    """Also where Slurm gives no answer."""
    try:
        answer = subprocess.run(["squeue", "-h", "-j", job_id], capture_output=True, text=True)
    except OSError:
        return True
    return (
        "Invalid job id" not in answer.stderr if answer.returncode else bool(answer.stdout.strip())
    )


def tasks_as_ranks() -> str | None:
    """Inside a job, sets the variables that torchrun would. Returns the job's log file, if any."""
    if "SUBMITIT_FOLDER" not in os.environ:
        return None
    job = submitit.JobEnvironment()
    if job.num_tasks > 1:
        ranks = submitit.helpers.TorchDistributedEnvironment()
        ranks.export(set_cuda_visible_devices=False, overwrite=True)
    return str(job.paths.stderr)
