"""How ranks find each other and part, and what a job asks of its GPUs and of Slurm."""

import os
import socket
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import submitit
import torch

from phicap.cli.main import main
from phicap.errors import PhicapError
from phicap.launch import submitit_jobs, sweep
from phicap.runs.folder import RunFolder
from phicap.training import loop
from phicap.utils import ranks
from phicap.utils.devices import pick_device, require_own_gpu
from tests.helpers import TINY, run_cli
from tests.processes import Process, as_ranks

QUICK = ["train", *TINY, "train.epochs=1"]


def as_sruns_tasks(work, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        step = {"MASTER_PORT": free.getsockname()[1], "SLURM_STEP_NODELIST": "127.0.0.[1-2],other"}
    step |= {"SLURM_STEP_NUM_TASKS": 2, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    return [Process(work, *arguments, SLURM_PROCID=x, SLURM_LOCALID=x, **step) for x in range(2)]


def test_sruns_tasks_are_the_ranks_of_one_run():
    for task in as_sruns_tasks(main, QUICK):
        task.succeed()
    (run,) = Path("runs").iterdir()
    assert RunFolder(run).record()["starts"][0]["ranks"] == 2


def with_its_own_seed(arguments):

    sys.argv = ["phicap", *arguments, f"seed={os.environ['SLURM_PROCID']}"]
    return main()


def test_sruns_tasks_with_different_commands_are_asked_what_they_are():
    for task in as_sruns_tasks(with_its_own_seed, QUICK):
        assert task.wait() == 2 and "WORLD_SIZE=1" in task.output


def failing_alone(arguments):
    def hang():
        raise AssertionError("Under NCCL, this would wait for the other rank.")

    torch.distributed.destroy_process_group = hang
    if ranks.launched()[0] == 1:
        loop.train_step = lambda *_: torch.empty(10**15)
    return main(arguments)


def test_a_rank_that_runs_out_of_memory_says_so_without_waiting_for_the_others():
    first, second = as_ranks(2, failing_alone, QUICK)
    assert second.wait() == 2 and "ran out of memory" in second.output
    assert first.wait() == 2 and "Another rank has stopped" in first.output


def impatient(arguments):
    ranks.RENDEZVOUS = timedelta(seconds=1)
    return main(arguments)


def test_a_rank_that_nobody_joins_gives_up():
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1]}
    alone = Process(impatient, QUICK, RANK=0, WORLD_SIZE=2, **place)
    assert alone.wait() == 2 and "GLOO_SOCKET_IFNAME" in alone.output


def test_ranks_that_share_a_gpu_are_refused(monkeypatch):
    monkeypatch.setattr(ranks, "size", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid="A"))
    monkeypatch.setattr(ranks, "gathered", lambda own: [own, "B"])
    require_own_gpu(torch.device("cuda"))
    monkeypatch.setattr(ranks, "gathered", lambda own: [own, own])
    with pytest.raises(PhicapError, match="2 ranks cannot train on 1 GPU"):
        require_own_gpu(torch.device("cuda"))


def test_mps_needs_a_recent_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    with pytest.raises(PhicapError, match=r"needs torch 2\.10"):
        pick_device("mps")


def test_float32_means_no_tf32(monkeypatch):
    seen, step = set(), loop.train_step
    monkeypatch.setattr(
        loop, "train_step", lambda *x: seen.add(torch.backends.cudnn.allow_tf32) or step(*x)
    )
    assert run_cli(*QUICK, "train.precision=float32").status == 0
    assert seen == {False} and torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_was_given_gpus_does_not_train_on_the_cpu(monkeypatch):
    assert sweep._has_gpus({"gpus_per_node": 1}) and sweep._has_gpus({"gres": "gpu:2"})
    assert not sweep._has_gpus({"gpus_per_node": None, "gres": None})
    monkeypatch.setattr(sweep, "_has_gpus", lambda _: True)
    result = run_cli(*QUICK, "-m")
    assert result.status == 2 and "Cannot use device=cuda" in result.err


def test_without_sacct_a_job_that_has_left_the_queue_is_lost(monkeypatch):
    Path("squeue").write_text('#!/bin/sh\necho "error: Invalid job id specified" >&2; exit 1\n')
    Path("squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setattr(submitit_jobs, "SECONDS_BETWEEN_ASKING", 0)
    outcome = submitit_jobs.outcome_of(submitit.SlurmJob(".", "7"), Path())
    assert outcome.return_value == 0 and os.listdir(submitit_jobs.LOST) == ["7.json"]


def test_a_job_that_crashes_before_it_reports_is_lost_and_stops_no_other(monkeypatch):
    crashed = submitit_jobs.JobReturn(
        status=submitit_jobs.JobStatus.FAILED, _return_value=OSError()
    )
    monkeypatch.setattr(submitit.Job, "results", lambda _: [crashed])
    monkeypatch.setattr(submitit.Job, "done", lambda _: True)
    outcome = submitit_jobs.outcome_of(submitit.SlurmJob(".", "7"), Path())
    assert outcome.return_value == 0 and os.listdir(submitit_jobs.LOST) == ["7.json"]
