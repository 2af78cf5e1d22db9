"""Overrides mean the same, whether they come as arguments or as a dict."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import phicap
from phicap.launch import overrides as composing
from phicap.launch.arguments import Overrides, Swept
from phicap.launch.inherit import _is_inherited
from phicap.launch.overrides import compose_config
from phicap.runs.folder import RunFolder
from tests.helpers import FEW_SCENES, run_cli


def test_arguments_are_read_into_typed_values():
    arguments = ["seed=1,2", "+a.b=[1,x]", "train={epochs:3}", "data.root=7,(", "~train.patience"]
    overrides = Overrides.parse(arguments)
    assert [(override.prefix, override.key, override.value) for override in overrides] == [
        ("", "seed", Swept((1, 2))),
        ("+", "a.b", [1, "x"]),
        ("", "train", {"epochs": 3}),
        ("", "data.root", "7,("),
        ("~", "train.patience", None),
    ]
    assert overrides.get("train.epochs") == 3 and "train" not in overrides
    assert overrides.first_of_sweep().get("seed") == 1
    assert overrides.arguments() == arguments


def test_hydra_gets_only_the_choices_of_a_dict(monkeypatch):
    seen = []

    def compose(arguments, real=composing._compose):
        seen.extend(arguments)
        return real(arguments)

    monkeypatch.setattr(composing, "_compose", compose)
    keys = {"model": "flat", "seed": np.int64(3), "data.also": (Path("a, b"),)}
    config = phicap.show_config(keys)
    assert (config["seed"], config["data"]["also"]) == (3, ["a, b"])
    assert seen == ["model=flat"]


@pytest.mark.parametrize("text", ["${seed}", "${", r"\${seed}", r"a\\${b\ ", "null", "1,2", "it's"])
def test_a_dicts_text_is_never_interpreted(text):
    keys = {"data.encoding": text, "data.also": [text], "data.root": text}
    config = phicap.show_config(keys)
    assert [config["data"][key] for key in ("encoding", "also", "root")] == [text, [text], text]
    assert compose_config(Overrides.of(keys).arguments()) == config


def test_an_argument_may_refer_to_another_key():
    assert compose_config(["seed=${train.epochs}", "train.epochs=9"])["seed"] == 9


def test_any_parts_reuse_key_is_a_path_that_is_not_inherited():
    assert Overrides.parse(["model.eyes.reuse=runs/a,b"]).get("model.eyes.reuse") == "runs/a,b"
    assert not _is_inherited("model.eyes.reuse") and _is_inherited("model.eyes.width")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sed=3", "Unknown key sed. Did you mean seed?"),
        ("modle=flat", "Did you mean model?"),
        ("train={epoch:3}", "Unknown key train.epoch. Did you mean train.epochs?"),
        ("model=flat model.attention_head=2", "Did you mean model.attention_heads?"),
        ("experiment=null", "experiment is a group"),
        ("seed=range(3)", "sweep with `train -m`"),
        ("data.also.3=a", "Cannot set data.also.3=a"),
        ("-m model=phi_lstm,flat search.bp=3", "Unknown key search.bp"),
        ("-m hydra.launcher.partiton=a", "Unknown key hydra.launcher.partiton"),
    ],
)
def test_a_wrong_override_is_named_before_any_work(call, message):
    result = run_cli("train", *call.split())
    assert result.status == 2 and message in result.err
    assert not list(Path().glob("runs/*"))


def test_a_fine_tuning_sweep_inherits_but_records_only_what_was_typed(tiny_run):
    typed = [*FEW_SCENES, "train.epochs=1", f"init_from={tiny_run}"]
    assert run_cli("train", "-m", *typed, "seed=4,5", "run_dir=s").status == 0
    job = RunFolder(Path("s/1"))
    assert (job.config()["seed"], job.config()["model"]["width"]) == (5, 24)
    recorded = shlex.split(job.record()["starts"][0]["command"])
    assert recorded == ["phicap", "train", *typed, "seed=5", "run_dir=s/1"]
