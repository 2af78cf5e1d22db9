"""Adds what a sweep needs of submitit, beyond what Hydra's launcher does with it."""

import logging
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import submitit
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus
from hydra_plugins.hydra_submitit_launcher import submitit_launcher
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from submitit.core.utils import FailedJobError, UncompletedJobError

from phicap.errors import PhicapError
from phicap.utils.files import write_json

# Hydra's own default is 0, with which a job that reaches its time limit is never requeued.
REQUEUES = "hydra.launcher.max_num_timeout=20"
SECONDS_BETWEEN_ASKING = 30
NO_SCORE = 0.0  # This is the lowest CIDEr-D. NaN would end a sweep by Optuna.
LOST = ".lost"

log = logging.getLogger(__name__)


def with_requeues(overrides: Sequence[str]) -> list[str]:
    """Lets Slurm jobs be requeued. The setting comes first, so that the user's overrides win."""
    if "hydra/launcher=submitit_slurm" in overrides:
        return [REQUEUES, *overrides]
    return list(overrides)


class LocalLauncher(submitit_launcher.BaseSubmititLauncher):  # type: ignore[misc]
    """Replaces Hydra's launcher, which gives up on all jobs as soon as one is killed."""

    _EXECUTOR = "local"

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        assert self.config
        root = Path(self.config.hydra.sweep.dir)
        root.mkdir(parents=True, exist_ok=True)
        if "mode" in self.config.hydra.sweep:
            root.chmod(int(str(self.config.hydra.sweep.mode), 8))
        state = Singleton.get_state()
        calls = [
            (list(overrides), "hydra.sweep.dir", number, f"job_id_for_{number}", state)
            for number, overrides in enumerate(job_overrides, initial_job_idx)
        ]
        try:
            jobs = self._executor().map_array(self, *zip(*calls, strict=True))
        except FailedJobError as error:
            raise PhicapError(f"Slurm did not take the jobs: {str(error).strip()}") from error
        except RuntimeError as error:
            if "srun" not in str(error):
                raise
            raise PhicapError(
                "The launcher needs Slurm: there is no `srun` on the PATH."
            ) from error
        return [outcome_of(job, root) for job in jobs]

    def _executor(self) -> submitit.AutoExecutor:
        kind = self._EXECUTOR
        common = {field.name for field in fields(BaseQueueConf)}
        # submitit wants the executor's name before each parameter that only that executor has.
        given = {
            name if name in common else f"{kind}_{name}": value
            for name, value in self.params.items()
        }
        requeues = {}
        requeues_key = f"{kind}_max_num_timeout"
        if requeues_key in given:
            requeues[requeues_key] = given.pop(requeues_key)
        executor = submitit.AutoExecutor(given.pop("submitit_folder"), kind, **requeues)
        executor.update_parameters(**given)
        return executor


class SlurmLauncher(LocalLauncher):
    _EXECUTOR = "slurm"


@contextmanager
def own_launchers() -> Iterator[None]:
    """Puts phicap's launchers in Hydra's table of plug-ins, under the names of Hydra's own.

    Hydra finds a launcher by name in that table, and takes no name from outside its packages.
    """
    table = Plugins.instance().class_name_to_class
    replacements = {
        f"{submitit_launcher.__name__}.{launcher.__name__}": launcher
        for launcher in (LocalLauncher, SlurmLauncher)
    }
    before = {name: table[name] for name in replacements}
    table.update(replacements)
    try:
        yield
    finally:
        table.update(before)


def outcome_of(job: Any, root: Path) -> JobReturn:
    """Waits for a job. One that ends without a result gets no score, and a note under `root`."""
    log_file = str(job.task(0).paths.stderr)
    log.info("Waiting for job %s. Its log is %s", job.job_id, log_file)
    with suppress(UncompletedJobError):
        if _ended_with_a_result(job):
            found: list[JobReturn] = job.results()
            if all(task.status == JobStatus.COMPLETED for task in found):
                return found[0]
            log.error("Job %s crashed: %r", job.job_id, found[0]._return_value)
    (root / LOST).mkdir(exist_ok=True)
    write_json(root / LOST / f"{job.job_id}.json", {"name": job.job_id, "log": log_file})
    return JobReturn(status=JobStatus.COMPLETED, _return_value=NO_SCORE)


def _ended_with_a_result(job: Any) -> bool:
    """Waits for a job, and returns False if it leaves Slurm's queue without a result.

    submitit asks only `sacct`, which knows nothing where Slurm keeps no accounts.
    """
    asked = time.monotonic()
    absences = 0
    while not job.done():
        time.sleep(1)
        if isinstance(job, submitit.SlurmJob) and time.monotonic() - asked > SECONDS_BETWEEN_ASKING:
            asked = time.monotonic()
            absences = 0 if _is_queued(job.job_id) else absences + 1
            if absences > 1:  # One is not enough, because a network disk may show the result late.
                return False
    return True


def _is_queued(job_id: str) -> bool:
    """Says whether the job is in Slurm's queue, and assumes so if Slurm gives no answer."""
    try:
        answer = subprocess.run(["squeue", "-h", "-j", job_id], capture_output=True, text=True)
    except OSError:
        return True
    if answer.returncode:
        return "Invalid job id" not in answer.stderr
    return bool(answer.stdout.strip())


def tasks_as_ranks() -> str | None:
    """Inside a job, sets the variables that torchrun would. Returns the job's log file, if any."""
    if "SUBMITIT_FOLDER" not in os.environ:
        return None
    job = submitit.JobEnvironment()
    if job.num_tasks > 1:
        ranks = submitit.helpers.TorchDistributedEnvironment()
        ranks.export(set_cuda_visible_devices=False, overwrite=True)
    return str(job.paths.stderr)
