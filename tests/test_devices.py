import json
import subprocess
from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion

from phicap.errors import PhicapError
from phicap.runs import provenance
from phicap.training.settings import product_type
from phicap.utils import cpus, devices, progress, ranks
from tests.helpers import STAGED, TINY, make_config, needs_cuda, run_cli


@pytest.fixture
def machine(monkeypatch):
    """Pretends to have that many GPUs, and MPS or not."""

    def pretend(gpus, mps=False):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch, "zeros", lambda *_, **__: torch.ones(1))

    return pretend


@pytest.mark.parametrize(
    ("gpus", "mps", "name"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(machine, monkeypatch, gpus, mps, name):
    machine(gpus, mps)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.10.0"))
    assert devices.pick_device("auto") == torch.device(name)


@pytest.mark.parametrize(("gpus", "name"), [(4, "cuda:2"), (1, "cuda:0")])
def test_each_rank_takes_its_own_gpu(machine, monkeypatch, gpus, name):
    machine(gpus)
    monkeypatch.setattr(ranks, "_size", 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert devices.pick_device("auto") == torch.device(name)
    with pytest.raises(PhicapError, match="4 ranks cannot share cuda:1"):
        devices.pick_device("cuda:1")


@pytest.mark.parametrize(("native", "kind"), [(True, torch.bfloat16), (False, torch.float16)])
def test_cuda_gets_mixed_precision(monkeypatch, native, kind):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native)
    assert product_type(make_config().train, torch.device("cuda")) == kind


@needs_cuda
@pytest.mark.parametrize("model", STAGED)
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_on_cuda_learns_as_float32_does(model, precision):
    losses = []
    for kind in ("float32", precision):
        result = run_cli("train", *STAGED[model], f"train.precision={kind}", f"run_dir={kind}")
        assert result.status == 0 and "on cuda" in result.err
        losses.append(json.loads(Path(kind, "run.json").read_text())["best"]["val_loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


@pytest.mark.parametrize(
    ("quota", "slurm", "threads"),
    [
        (64, {}, 32),
        (3, {}, 3),
        (64, {"SLURM_CPUS_ON_NODE": "8"}, 8),
        (64, {"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2"}, 2),
    ],
)
def test_threads_respect_the_allocation(monkeypatch, quota, slurm, threads):
    chosen = [32]
    monkeypatch.setattr(cpus, "cpu_count", lambda: quota)
    monkeypatch.setattr(cpus.os, "environ", slurm)
    monkeypatch.setattr(torch, "get_num_threads", lambda: chosen[-1])
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    devices.limit_threads()
    assert chosen[-1] == threads


@pytest.mark.parametrize(
    ("model", "place", "key"),
    [
        ("flat", "models.flat.FlatLSTM.forward", "train.batch_size (now 20)"),
        ("flat", "models.flat.FlatLSTM.search", "search.beams_per_batch (now 4096)"),
        ("phi_lstm", "models.phi_lstm.refinement.propose_phrases", "search.beams_per_batch"),
        ("swell_shrink", "inputs.encoders.pixels.Pixels.forward", "encoder.batch_size"),
        ("swell_shrink", "swell.alignment.Aligner.label", "model.swell.batch_size"),
        (
            "swell_shrink",
            "swell.dense_captioner.DenseCaptioner.forward",
            "model.swell.batch_size",
        ),
        ("swell_shrink", "swell.dense_captioner.DenseCaptioner.swell", "encoder.batch_size"),
    ],
)
def test_running_out_of_memory_names_the_setting(monkeypatch, empty_cache, model, place, key):
    monkeypatch.setattr(f"phicap.{place}", lambda *_: torch.empty(2**58))
    result = run_cli("train", *STAGED[model], "device=cpu")
    assert result.status == 2 and f"out of memory. Lower {key}" in result.err


def test_a_model_too_wide_for_memory_is_named(monkeypatch):
    monkeypatch.setattr("phicap.pipelines.preparation.build_model", lambda *_: torch.empty(2**58))
    assert "Lower model.width (now 24)" in run_cli("train", *TINY).err


def test_other_faults_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"), devices.memory_set_by("key", 1):
        torch.ones(2) @ torch.ones(3)


def test_a_log_file_gets_occasional_plain_lines(monkeypatch, capsys):
    lines, clock = [], iter(range(0, 10**6, 4))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(progress.log, "info", lambda text, *values: lines.append(text % values))
    assert len(list(progress.in_batches(range(200), 10, "epoch 1", "captions"))) == 20
    assert lines == ["epoch 1: 70 of 200 captions", "epoch 1: 150 of 200 captions"]
    assert capsys.readouterr().err == ""


def test_a_start_records_the_working_folders_commit():
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    def recorded():
        start = provenance.describe_start(["phicap", "a b"], torch.device("cpu"), "float32")
        assert start["command"] == "phicap 'a b'"
        assert start["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
        return start["git"]["working_folder"]

    git("init", "--quiet")
    assert recorded() is None
    Path("file").write_text("a")
    git("add", "file")
    git("commit", "--quiet", "-m", "One file")
    assert recorded() == git("rev-parse", "HEAD")
    Path("file").write_text("b")
    assert recorded() == git("rev-parse", "HEAD") + "-dirty"
