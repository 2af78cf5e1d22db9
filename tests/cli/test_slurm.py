"""On a real one-node Slurm, which each test starts and stops."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from phicap.cli.main import main
from phicap.runs.folder import RunFolder
from tests.helpers import SHARED, TINY, curves, run_cli, weights
from tests.processes import as_ranks, command

WITH_SLURM = SHARED / "tools" / "with-slurm"
pytestmark = pytest.mark.skipif(
    not (WITH_SLURM.exists() and shutil.which("slurmctld") and os.geteuid() == 0),
    reason="needs Slurm, root and ../shared/tools/with-slurm",
)
LONG = [*TINY, "train.epochs=12", "train.patience=null", "train.monitor=loss"]


@contextmanager
def sweeping(*overrides):
    """Yields a function that calls Slurm's commands, and then waits for the sweep."""
    # Only Slurm's commands are on the jobs' path: with Java, each would start METEOR.
    Path("bin").mkdir()
    for name in ("sbatch", "srun", "scontrol", "scancel", "sacct"):
        Path("bin", name).symlink_to(shutil.which(name))
    script = 'echo -n "$SLURM_CONF" > conf; PATH=$PWD/bin "$@"'
    train = [sys.executable, "-m", "phicap", "train", "-m", *overrides, "run_dir=s"]
    with Path("log").open("w") as log:
        cluster = subprocess.Popen(
            [WITH_SLURM, "bash", "-c", script, "-", *train],
            env={**os.environ, "OMP_NUM_THREADS": "2"},  # `nproc` reads it, to size the node.
            stderr=log,
            start_new_session=True,
        )

    def slurm(*command):
        variables = {**os.environ, "SLURM_CONF": Path("conf").read_text()}
        return subprocess.check_output(command, env=variables, text=True).strip()

    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert cluster.poll() is None and time.monotonic() < deadline, logs()
            time.sleep(0.05)

    try:
        yield slurm, until
        assert cluster.wait(300) == 0, logs()
    finally:
        if cluster.poll() is None:
            os.killpg(cluster.pid, signal.SIGTERM)
        cluster.wait()


def logs():
    return "\n".join(path.read_text() for path in [Path("log"), *Path("s").rglob("*.err")])


def starts(run):
    return RunFolder(Path(run)).record()["starts"]


def requeue(slurm, until, job, run):
    """Sends the signal that Slurm sends shortly before a job's time limit."""
    until(Path(run, "resume/model.safetensors").exists)
    slurm("scancel", "--signal=USR2", job)
    until(lambda: slurm("squeue", "-h", "-o%T", "-j", job) == "PENDING")
    time.sleep(2)  # Slurm counts in seconds, so the restart should fall in a later one.
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Or it waits two minutes.


def test_a_sweep_is_a_job_array_whose_jobs_are_requeued_and_resume():
    sweep = ["hydra/launcher=submitit_slurm", *LONG, "model=flat,phi_lstm"]
    with sweeping(*sweep) as (slurm, until):
        requeue(slurm, until, "1_0", "s/0")
    assert [len(starts(f"s/{job}")) for job in (0, 1)] == [2, 1] and "Resuming" in logs()
    assert starts("s/1")[0]["threads"] == 1 and starts("s/1")[0]["slurm_job"]
    command("train", *LONG, "model=flat", "run_dir=unbroken").succeed()
    assert weights("s/0") == weights("unbroken") and curves("s/0") == curves("unbroken")
    assert len(run_cli("compare", "s", "--json").lines[0]["rows"]) == 2


def test_a_job_of_several_ranks_is_requeued_and_resumes():
    on_cpus = ["gpus_per_node=null", "tasks_per_node=2", "cpus_per_task=1", "mem_gb=1"]
    launcher = ["hydra/launcher=slurm_4gpu", *(f"hydra.launcher.{x}" for x in on_cpus)]
    with sweeping(*launcher, *LONG, "model=flat") as (slurm, until):
        requeue(slurm, until, "1", "s/0")
    assert [start["ranks"] for start in starts("s/0")] == [2, 2] and "Resuming" in logs()
    for job in as_ranks(2, main, ["train", *LONG, "model=flat", "run_dir=unbroken"]):
        job.succeed()
    assert weights("s/0") == weights("unbroken")
