import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module
from hydra.core.utils import JobReturn
from omegaconf import OmegaConf

from phicap.cli.main import main
from phicap.inputs.encoders.base import Encoder
from phicap.runs.folder import RunFolder
from phicap.utils.row_store import ENTRY
from tests.helpers import STAGED, TINY, run_cli, weights
from tests.processes import Process, command

QUICK = [*TINY, "train.epochs=1"]


def test_eight_jobs_on_a_cold_cache_extract_once(empty_cache):
    jobs = [command("train", *QUICK, f"seed={x % 4}", f"run_dir=sweep/{x}") for x in range(8)]
    outputs = [job.succeed() for job in jobs]
    assert sum("features: encoding" in output for output in outputs) == 1
    assert next(empty_cache.glob("features/*/keys.bin")).stat().st_size == 72 * ENTRY.itemsize
    runs = [weights(f"sweep/{job}") for job in range(8)]
    assert runs[:4] == runs[4:] and len(set(runs)) == 4
    assert all(RunFolder(Path(f"sweep/{job}")).finished for job in range(8))


def killed_while_encoding(arguments):
    real, batches = Encoder.encode, iter(range(99))

    def encode(self, pixels):
        if next(batches) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(self, pixels)

    Encoder.encode = encode
    return main(arguments)


def test_a_job_killed_with_the_caches_lock_blocks_no_other(empty_cache):
    assert Process(killed_while_encoding, ["train", *QUICK]).wait() == -signal.SIGKILL
    assert "encoding 40 images" in command("train", *QUICK).succeed()


def test_any_fault_costs_only_its_job_and_the_summary_names_it(monkeypatch):
    from phicap.pipelines import train

    def failing(config, *rest, real=train.train):
        return 1 / 0 if config.seed == 2 else real(config, *rest)

    monkeypatch.setattr(train, "train", failing)
    result = run_cli("train", "-m", *QUICK, "seed=1,2,3", "run_dir=s")
    assert result.status == 1 and "Traceback" in result.err
    assert "Job 1 (seed=2) failed: ZeroDivisionError" in result.err and "1 of 3 jobs" in result.err
    table = run_cli("compare", "s", "--json").lines[0]
    assert [row["sources"] for row in table["rows"]] == [["s/0", "s/2"]]


@pytest.mark.parametrize("monitor", ["cider", "loss"])
def test_a_job_returns_its_validation_score_also_when_it_was_done_before(monitor, monkeypatch):
    returned, real = [], JobReturn.return_value
    monkeypatch.setattr(
        JobReturn, "return_value", property(real.fget, lambda _, x: returned.append(x))
    )
    for _ in range(2):
        sweep = ["-m", *TINY, f"train.monitor={monitor}", "run_dir=s"]
        assert run_cli("train", *sweep).status == 0
    cider = json.loads(Path("s/0/metrics-val.json").read_text())["cider"]
    assert cider > 0 and returned == [pytest.approx(cider)] * 2
    run_cli("train", "-m", "train.batch_size=0")
    assert returned[-1] == 0  # Optuna gives up on NaN.


def test_a_jobs_recorded_command_makes_the_same_run():
    assert run_cli("train", "-m", *QUICK, "seed=1,2", "run_dir=s").status == 0
    recorded = RunFolder(Path("s/1")).record()["starts"][0]["command"].split()
    assert "done already" in run_cli(*recorded[1:]).err


def test_a_killed_job_under_submitit_loses_no_other():
    sweep = ["-m", "hydra/launcher=submitit_local", *STAGED["flat"], "train.patience=null"]
    sweep += ["train.epochs=9999,1", "run_dir=s"]
    launcher = subprocess.Popen(
        [sys.executable, "-m", "phicap", "train", *sweep],
        env={**os.environ, "PATH": ""},
        stderr=subprocess.PIPE,
        text=True,
    )
    while not Path("s/0/resume/model.safetensors").exists():
        assert launcher.poll() is None, launcher.stderr.read()
        time.sleep(0.1)
    events = next(Path("s/0/tensorboard/model").iterdir())  # Named after the job's process.
    os.kill(int(events.name.split(".")[-2]), signal.SIGKILL)
    errors = launcher.communicate()[1]
    assert launcher.returncode == 1 and "1 of 2 jobs failed" in errors
    assert "stopped from outside" in errors and RunFolder(Path("s/1")).finished


def test_slurms_absence_is_named():
    result = run_cli("train", "-m", "hydra/launcher=slurm_1gpu")
    assert result.status == 2 and "no `srun` on the PATH" in result.err
    assert not list(Path("runs").iterdir())


@pytest.mark.parametrize(("preset", "gpus"), [("slurm_1gpu", 1), ("slurm_4gpu", 4)])
def test_the_slurm_presets_have_a_rank_for_each_gpu_and_requeue(preset, gpus):
    with initialize_config_module("phicap.configs", version_base="1.3"):
        config = compose("config", [f"hydra/launcher={preset}"], return_hydra_config=True)
    launcher = OmegaConf.to_container(config.hydra.launcher)
    assert launcher["_target_"].endswith("SlurmLauncher") and launcher["max_num_timeout"] > 0
    assert config.hydra.launcher.gpus_per_node == config.hydra.launcher.tasks_per_node == gpus


@pytest.mark.parametrize("model", STAGED)
def test_after_features_training_fetches_and_computes_nothing(model, empty_cache, monkeypatch):
    assert run_cli("features", *STAGED[model]).status == 0
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.delattr(Encoder, "network")
    monkeypatch.setattr("phicap.chunking.chunkers.builtin.BuiltinChunker.chunk", None)
    assert run_cli("train", *STAGED[model]).status == 0
