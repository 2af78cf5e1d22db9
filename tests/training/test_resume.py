import json
import os
import random
import shlex
import shutil
import signal
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from phicap.cli.main import main
from phicap.runs.folder import RunFolder
from phicap.training import loop
from phicap.training.signals import HeldSignals
from tests.helpers import REWARDED, ROOT, STAGED, contents, curves, needs_cuda, run_cli, weights
from tests.processes import Process, command, signalled

FLAT = ["train", *STAGED["flat"]]
SMALL = ["data.scenes.train=16", "data.scenes.val=4", "train.epochs=2", "text.min_count=2"]
OFTEN = "train.checkpoint_minutes=0.001"


def assert_same_run(run, unbroken):
    assert weights(run) == weights(unbroken)
    for name in ("history.jsonl", "steps.jsonl"):
        assert curves(run, name) == curves(unbroken, name)
    assert (
        Path(run, "metrics-val.json").read_text() == Path(unbroken, "metrics-val.json").read_text()
    )
    assert not list(Path(run).rglob("*.tmp"))


def interrupted(*arguments, step=20):
    """In this process, by Ctrl-C."""
    with patch.dict(os.environ, PATH=""):
        assert signalled([*arguments, "run_dir=r"], step, signal.SIGINT) == 130


@pytest.mark.parametrize("model", STAGED)
def test_a_run_that_is_killed_at_any_moment_ends_as_an_unbroken_one(model):
    train = ["train", *STAGED[model], *SMALL, OFTEN]
    command("--version").wait()  # So that the server's start is not timed.
    started = time.monotonic()
    command(*train, "run_dir=unbroken", PHICAP_CACHE="cache").succeed()
    seconds, moments, kills = time.monotonic() - started, random.Random(model), 0
    # One moment in each seventh of the run, from a cold cache, so that every stage is hit.
    while kills < 7:
        for folder in ("cache", "r"):
            shutil.rmtree(folder, ignore_errors=True)
        job = command(*train, "run_dir=r", PHICAP_CACHE="cache")
        if job.wait(seconds * (kills + moments.random()) / 7) == 0:
            seconds *= 0.8  # It was done before the kill.
            continue
        assert job.wait() == -signal.SIGKILL, job.output
        kills += 1
        command(*train, "run_dir=r", PHICAP_CACHE="cache").succeed()
        assert_same_run("r", "unbroken")


def killed_at_write(arguments, number):
    """Before that file, which is whole, takes its name."""
    real, writes = os.replace, iter(range(10**9))

    def replace(*paths):
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        real(*paths)

    os.replace = replace
    return main(arguments)


def test_a_kill_before_each_write_in_turn():
    train = [*FLAT, *SMALL, "train.batch_size=40"]
    command(*train, "run_dir=unbroken").succeed()
    writes = 0
    while job := Process(killed_at_write, [*train, f"run_dir={writes}"], writes):
        if job.wait() == 0:
            break
        command(*train, f"run_dir={writes}").succeed()
        assert_same_run(str(writes), "unbroken")
        writes += 1
    assert writes > 10


@pytest.mark.parametrize(
    ("model", "step", "place"),
    [
        ("flat", 20, "model stage after step 6 of 15 in epoch 2"),
        ("flat", 15, "model stage after epoch 1"),
        ("phi_lstm", 3, "refinement stage after step 4 of 15 in epoch 1"),
        ("swell_shrink", 1, "alignment stage after step 2 of 4 in epoch 1"),
        ("swell_shrink", 13, "swell stage after step 2 of 4 in epoch 2"),
        ("swell_shrink", 18, "model stage after step 3 of 6 in epoch 1"),
    ],
)
def test_sigterm_saves_first(model, step, place):
    train = ["train", *STAGED[model]]
    unbroken = command(*train, "run_dir=unbroken")
    job = Process(signalled, [*train, "run_dir=r"], step)
    assert job.wait() == -signal.SIGTERM and f"Saved the {place}." in job.output
    output = command(*train, "run_dir=r").succeed()
    assert f"Resuming the {place}." in output and "differs" not in output
    assert ("The swell: training" in output) == (model == "swell_shrink" and step < 18)
    unbroken.succeed()
    assert_same_run("r", "unbroken")
    assert len(RunFolder(Path("r")).record()["starts"]) == 2


@pytest.mark.parametrize(
    "choice",
    ["train.optimizer=rmsprop", "train.schedule=halving", "train.precision=float16"],
)
def test_ctrl_c_saves_first_and_says_how_to_go_on(choice, capsys):
    train = [*FLAT, "train.halve_every=1", choice]
    interrupted(*train)
    assert "To go on: phicap train run_dir=r" in capsys.readouterr().err
    assert run_cli(*train, "run_dir=r").status == run_cli(*train, "run_dir=unbroken").status == 0
    assert_same_run("r", "unbroken")


@pytest.mark.parametrize(("step", "stage"), [(7, "model"), (19, "self_critical")])
def test_attention_and_self_critical_training_resume_exactly(step, stage):
    interrupted("train", *REWARDED, step=step)
    assert f"Resuming the {stage} stage after step" in run_cli("train", *REWARDED, "run_dir=r").err
    assert run_cli("train", *REWARDED, "run_dir=unbroken").status == 0
    assert_same_run("r", "unbroken")


def test_a_second_ctrl_c_does_not_wait():
    with HeldSignals() as signals:
        signal.raise_signal(signal.SIGINT)
        assert signals.waiting
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_training_goes_on_if_the_signals_own_handler_lets_it(monkeypatch):
    """As submitit's does with SIGTERM."""
    seen = []
    before = signal.signal(
        signal.SIGTERM, lambda *_: seen.append(RunFolder(Path("r")).checkpoints())
    )
    monkeypatch.setenv("PATH", "")
    try:
        assert signalled([*FLAT, "run_dir=r"], 2) == 0
    finally:
        signal.signal(signal.SIGTERM, before)
    assert seen == [[Path("r/resume/model.safetensors")]]


def test_a_changed_config_is_refused_with_its_keys():
    interrupted(*FLAT)
    before = contents("r")
    result = run_cli(*FLAT, "run_dir=r", "seed=3", "train.batch_size=7", "train.epochs=4")
    assert result.status == 2
    for line in ("seed: 0 there, 3 now", "batch_size: 20 there, 7 now", "epochs: 3 there, 4 now"):
        assert line in result.err
    assert "epochs: 3 there, 2 now" in run_cli(*FLAT, "run_dir=r", "train.epochs=2").err
    assert contents("r") == before
    fitting = [OFTEN, "device=cpu", "encoder.batch_size=3", "search.beams_per_batch=16"]
    assert "Resuming" in run_cli(*FLAT, "run_dir=r", *fitting).err


@pytest.mark.parametrize("finished", [False, True])
def test_more_epochs_may_be_asked_for(finished):
    train = [*FLAT, "train.schedule=constant"]
    if finished:
        assert run_cli(*train, "run_dir=r").status == run_cli("eval", "r").status == 0
    else:
        interrupted(*train)
    for run in ("r", "unbroken"):
        assert run_cli(*train, "train.epochs=6", f"run_dir={run}").status == 0
    assert_same_run("r", "unbroken")
    assert RunFolder(Path("r")).record()["best"]["epoch"] > 3
    assert RunFolder(Path("r")).config()["train"]["epochs"] == 6
    assert not Path("r/captions-test.json").exists()


def test_more_epochs_stretch_the_one_cycle_schedule(monkeypatch):
    monkeypatch.setattr(loop, "STEPS_PER_LINE", 5)
    for run, epochs in (("r", 3), ("r", 5), ("long", 5)):
        assert run_cli(*FLAT, f"train.epochs={epochs}", f"run_dir={run}").status == 0
    ours, long = ([x["learning_rate"] for x in curves(run, "steps.jsonl")] for run in ("r", "long"))
    assert ours[9:] == long[9:] and ours[8] < long[8]


def test_a_run_without_its_checkpoints_is_whole_but_cannot_grow():
    run_cli(*FLAT, "run_dir=r")
    shutil.rmtree("r/resume")
    assert run_cli("eval", "r").status == run_cli(*FLAT, "run_dir=r").status == 0
    result = run_cli(*FLAT, "run_dir=r", "train.epochs=4")
    assert result.status == 2 and "init_from" in result.err


def test_an_unfinished_run_of_version_1_resumes_with_its_own_config():
    shutil.copytree(ROOT / "tests/runs/stored/v1/unfinished", "r")
    before = curves("r")
    _, *command = shlex.split(RunFolder(Path("r")).record()["starts"][0]["command"])
    result = run_cli(*command)
    assert result.status == 0 and "model stage after step 6 of 15 in epoch 2" in result.err
    assert curves("r")[:-2] == before and curves("r")[-1]["val_loss"] < before[-1]["val_loss"]
    search = RunFolder(Path("r")).config()["search"]
    assert (search["ban_repeated"], search["keep_function_words"]) == ("last_word", False)
    assert "done already" in run_cli(*command).err
    assert "last_word there, entity now" in run_cli(*command, "search.ban_repeated=entity").err


def test_changed_data_is_refused():
    train = [*FLAT, "data.root=own"]
    interrupted(*train)
    index = next(Path("own").glob("*/*.json"))
    index.write_text(index.read_text().replace("red", "pink", 1))
    result = run_cli(*train, "run_dir=r")
    assert result.status == 2 and "The train split has changed" in result.err


def test_a_damaged_checkpoint_is_named():
    interrupted(*FLAT)
    os.truncate("r/resume/model.safetensors", 5000)
    result = run_cli(*FLAT, "run_dir=r")
    assert result.status == 2 and "Cannot go on from r/resume/model.safetensors" in result.err
    shutil.rmtree("r/resume")
    assert "starts afresh" in run_cli(*FLAT, "run_dir=r").err


def test_a_run_that_diverges_after_a_checkpoint_takes_another_config():
    train = [*FLAT, "run_dir=r", "train.batch_size=300", "train.schedule=constant"]
    assert "validation loss became" in run_cli(*train, "train.learning_rate=1e38").err
    assert RunFolder(Path("r")).checkpoints()
    assert run_cli(*train).status == 0


def test_a_run_that_recovers_from_diverging_is_not_overwritten():
    interrupted(*FLAT)
    RunFolder(Path("r")).note(diverged=True)  # As on a device where its loss overflowed.
    assert run_cli(*FLAT, "run_dir=r").status == 0
    assert "never overwritten" in run_cli(*FLAT, "run_dir=r", "seed=1").err


def test_tensorboard_has_each_point_once_after_a_resume():
    interrupted(*FLAT, step=35)
    with Path("r/history.jsonl").open("a") as history:
        history.write(json.dumps(curves("r")[-1] | {"epoch": 3}) + '\n{"stage": "mod')
    assert run_cli(*FLAT, "run_dir=r").status == 0
    board, history = EventAccumulator("r/tensorboard/model").Reload(), curves("r")
    assert [epoch["epoch"] for epoch in history] == [1, 2, 3]
    for tag, key in {"val/cider": "val_cider", "train/loss_words": "loss_words"}.items():
        points = [(point.step, point.value) for point in board.Scalars(tag)]
        assert points == [(x["step"], pytest.approx(x[key])) for x in history]
    assert {"batch/learning_rate", "train/captions_per_second"} < set(board.Tags()["scalars"])
    text = board.Tensors("samples/text_summary")[-1].tensor_proto.string_val[0].decode()
    assert text.splitlines() == [f"    {x}: {y}" for x, y in history[-1]["samples"].items()]


@needs_cuda
@pytest.mark.parametrize("model", STAGED)
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_an_unfinished_run_moves_between_devices(model, devices):
    interrupted("train", *STAGED[model], f"device={devices[0]}", step=10)
    result = run_cli("train", *STAGED[model], f"device={devices[1]}", "run_dir=r")
    assert result.status == 0 and "Resuming" in result.err
