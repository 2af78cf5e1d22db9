"""Runs of each stored format open, caption and resume as they did when they were written.

Commit c796488 wrote `v1/stopped/` and `v1/optimizer_order.json`. Each stopped run is within a
stage, and `losses.json` has each epoch's loss in the same run without that stop.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from phicap import Captioner
from phicap.nn.trainable import Trainable
from phicap.pipelines.fine_tuning import before_and_after
from phicap.runs.folder import FORMAT_VERSION, RunFolder, runs_in
from phicap.runs.upgrade import with_parameter_names
from phicap.training.state import TrainingState
from phicap.utils.tensors import read_tensors, write_tensors
from tests.helpers import ROOT, contents, curves, few_scenes, make_config, run_cli

STORED = ROOT / "tests/runs/stored"
STOPPED = sorted(record.parent for record in STORED.glob("v*/stopped/*/run.json"))
ORDERS = json.loads((STORED / "v1/optimizer_order.json").read_text())
# What follows one of these in a name belongs to torch or to a pretrained network.
NOT_PHICAPS = re.compile(r"(?:^lm|\.network|\.vision|prefix\.layer|head\.attention)\.")


def written_record(run):
    return json.loads(Path(run, "run.json").read_text())


def as_version_1(run, without=(), **entries):
    record = {key: entry for key, entry in written_record(run).items() if key not in without}
    Path(run, "run.json").write_text(json.dumps(record | entries | {"format_version": 1}))


@pytest.fixture
def reversed_layers(monkeypatch):
    """Each of phicap's modules trains as if it had built its layers in the opposite order."""
    begin = TrainingState.__init__

    def begin_reversed(state, model, *arguments):
        for module in list(model.modules()):
            if type(module).__module__.startswith("phicap."):
                module._modules = dict(sorted(module._modules.items(), reverse=True))
        begin(state, model, *arguments)

    monkeypatch.setattr(TrainingState, "__init__", begin_reversed)


def test_each_format_version_has_a_finished_and_a_stopped_run():
    for version in range(1, FORMAT_VERSION + 1):
        for kind in ("phi_lstm", "stopped/refinement"):
            assert written_record(STORED / f"v{version}" / kind)["format_version"] == version


@pytest.mark.parametrize("stopped", STOPPED, ids=lambda run: f"{run.parts[-3]}-{run.name}")
def test_a_stopped_run_ends_as_an_unbroken_one_however_layers_are_built(stopped, reversed_layers):
    shutil.copytree(stopped, "r")
    stage = "model" if stopped.name in ("flat", "transformer") else stopped.name
    result = run_cli("train", "run_dir=r")
    assert result.status == 0 and f"Resuming the {stage} stage" in result.err
    unbroken = json.loads(stopped.with_name("losses.json").read_text())[stopped.name]
    assert [epoch["loss"] for epoch in curves("r")] == pytest.approx(unbroken, rel=1e-4)
    assert written_record("r")["format_version"] == FORMAT_VERSION

    last_written = max(RunFolder(Path("r")).checkpoints(), key=lambda file: file.stat().st_mtime)
    tensors, _ = read_tensors(last_written)
    trained = {name.split("/")[1] for name in tensors if name.startswith("optimizer/")}
    assert trained and all(f"weights/{name}" in tensors for name in trained)


@pytest.mark.parametrize("case", ORDERS.values(), ids=ORDERS)
def test_each_position_of_version_1_gets_its_parameters_name(case):
    def phicaps_layer(parameter):
        foreign = NOT_PHICAPS.search(parameter)
        return parameter[: foreign.end()] if foreign else parameter.rpartition(".")[0]

    def numbers_kept_in_order(parameter):
        parts = phicaps_layer(parameter).split(".")
        return [str(99 - int(part)) if part.isdigit() else part for part in parts]

    built_otherwise = sorted(case["order"], key=numbers_kept_in_order, reverse=True)
    state = {f"{position}/step": name for position, name in enumerate(case["order"])}
    named = with_parameter_names(state, built_otherwise, case["stage"], lambda: case["config"])
    assert named == {f"{name}/step": name for name in case["order"]}


def test_a_plug_in_keeps_its_own_order():
    config = {"model": {"name": "gru"}, "encoder": {"train": None}}
    parameters = ["decoder.output.weight", "decoder.image.weight"]
    named = with_parameter_names({"1/step": 7}, parameters, "model", lambda: config)
    assert named == {"decoder.image.weight/step": 7}


class Tied(Trainable):
    def __init__(self, names):
        super().__init__()
        layer = nn.Linear(1, 1, bias=False)
        for name in names:
            self.add_module(name, layer)

    def forward(self, images, examples):
        raise NotImplementedError


def test_a_shared_parameter_has_one_name_whichever_layer_is_built_first():
    for names in ("ab", "ba"):
        state = TrainingState(Tied(names), make_config().train, 1)
        assert list(state.trained_parameters()) == ["a.weight"]


@pytest.mark.parametrize(("version", "key"), [(1, "99"), (2, "gone.weight"), (2, "decoder.start")])
def test_a_checkpoint_that_does_not_fit_the_parameters_is_named(version, key):
    shutil.copytree(STORED / f"v{version}/stopped/refinement", "r")
    checkpoint = Path("r/resume/refinement.safetensors")
    tensors, metadata = read_tensors(checkpoint)
    write_tensors(checkpoint, tensors | {f"optimizer/{key}/exp_avg": torch.ones(99)}, metadata)
    result = run_cli("train", "run_dir=r")
    assert result.status == 2 and f"Cannot go on from {checkpoint}" in result.err


def test_opening_a_run_of_version_1_writes_nothing():
    shutil.copytree(STORED / "v1/phi_lstm", "r")
    before = contents("r")
    assert run_cli("caption", STORED / "v1/scene.png", "--run", "r").status == 0
    assert run_cli("export", "r", "--into", "exported").status == 0
    assert contents("r") == before
    assert written_record("exported")["format_version"] == FORMAT_VERSION


def test_the_width_of_patches_is_read_from_the_weights_if_it_is_not_recorded(attention_run):
    photos = [few_scenes().splits["val"][0].path]
    shutil.copytree(attention_run, "r")
    as_version_1("r", without=["channels"])
    assert RunFolder(Path("r")).record()["channels"] == written_record(attention_run)["channels"]
    assert Captioner.load("r").caption(photos) == Captioner.load(attention_run).caption(photos)


def test_a_run_that_kept_the_model_it_began_from_captions_with_that():
    photos = [STORED / "v1/scene.png"]
    shutil.copytree(STORED / "v1/phi_lstm", "runs/tuned")
    shutil.copytree(STORED / "v1/flat", "runs/tuned/start")
    as_version_1("runs/tuned", fine_tuning={"before": 2, "after": 1, "images": 9, "kept": "start"})
    expected = Captioner.load(STORED / "v1/flat").caption(photos)
    assert Captioner.load("runs/tuned").caption(photos) == expected
    assert runs_in(Path("runs")) == [Path("runs/tuned")]

    run = RunFolder(Path("runs/tuned"))
    run.note(diverged=False)  # Further training begins so, and stores the record in today's format.
    assert Captioner.load("runs/tuned").caption(photos) == expected
    assert "the model that it began from" in before_and_after(run.record()["fine_tuning"])
