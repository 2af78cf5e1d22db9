import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from phicap.runs.folder import RunFolder
from tests.helpers import FEW_SCENES, TINY, contents, few_scenes, needs_cuda, run_cli, weights

QUICK = [*TINY, "train.epochs=1"]


def test_the_run_folder(tiny_run):
    assert {path.name for path in tiny_run.iterdir()} == {
        *("run.json", "config.yaml", "vocabulary.json", "weights.safetensors", "history.jsonl"),
        *("captions-val.json", "metrics-val.json", "steps.jsonl", "tensorboard", "resume"),
        *("trained_on.json", "trained_on.safetensors"),
    }
    record = json.loads((tiny_run / "run.json").read_text())
    history = [json.loads(line) for line in (tiny_run / "history.jsonl").read_text().splitlines()]
    metrics = json.loads((tiny_run / "metrics-val.json").read_text())
    assert record["format_version"] == 2 and record["encoder"]["name"] == "pixels"
    assert record["best"]["val_cider"] == max(epoch["val_cider"] for epoch in history)
    assert metrics["cider"] == pytest.approx(record["best"]["val_cider"])


def test_the_default_learns_from_the_pictures():
    """The real default, and its control on shuffled features."""
    assert run_cli("train", "run_dir=real").status == 0
    assert run_cli("train", "run_dir=control", "data.shuffle_features=true").status == 0
    real, control = (
        json.loads(Path(run, "metrics-val.json").read_text()) for run in ("real", "control")
    )
    assert real["bleu_4"] > 50
    assert control["cider"] < real["cider"] / 2


def test_the_seed_decides_the_weights_whether_the_cache_is_cold_or_warm(empty_cache):
    for name, seed in [("cold", 1), ("warm", 1), ("other", 2)]:
        assert run_cli("train", *QUICK, f"seed={seed}", f"run_dir={name}").status == 0
    assert weights("cold") == weights("warm") != weights("other")


def test_a_finished_run_is_never_overwritten(run):
    before = contents(run)
    same = run_cli("train", *TINY, f"run_dir={run}", "device=cpu")
    assert same.status == 0 and "done already" in same.err
    other = run_cli("train", *TINY, f"run_dir={run}", "seed=7")
    assert other.status == 2 and "seed: 0 there, 7 now" in other.err
    assert run_cli("train", "-m", *TINY, f"run_dir={run}", "seed=1,2").status == 2
    assert contents(run) == before


def test_a_folder_of_other_files_is_not_overwritten():
    Path("config.yaml").write_text("mine")
    assert run_cli("train", *QUICK, "run_dir=.").status == 2
    assert Path("config.yaml").read_text() == "mine"


def test_two_jobs_cannot_write_one_run():
    with RunFolder(Path("busy")).locked():
        assert "Another job is training" in run_cli("train", *QUICK, "run_dir=busy").err


def test_a_diverged_run_is_unfinished_and_can_be_trained_again():
    result = run_cli("train", *QUICK, "run_dir=r", "train.learning_rate=1e30")
    assert result.status == 2 and "Lower train.learning_rate" in result.err
    assert "has not finished" in run_cli("eval", "r").err
    assert run_cli("train", *QUICK, "run_dir=r").status == 0


@pytest.mark.parametrize("name", ["café (1), a=b", "${seed}", "[x]'y", "007"])
def test_paths_never_pass_through_hydras_grammar(name):
    assert run_cli("train", *QUICK, f"run_dir=runs/{name}", f"data.root={name}").status == 0
    assert list(Path(name).glob("*/train-00000.png"))
    assert run_cli("eval", f"runs/{name}", f"data.root={name}").status == 0


def test_the_papers_way_is_a_matter_of_config():
    paper = "model.image_every_step=false model.standardise=false model.prior_bias=false "
    paper += (
        "text.rare_words=drop text.min_count=40 train.optimizer=rmsprop train.schedule=constant"
    )
    assert run_cli("train", *QUICK, *paper.split(), "run_dir=r").status == 0
    stored = RunFolder(Path("r")).weights()
    assert not any("context" in name for name in stored) and not stored["feature_input.mean"].any()


def test_training_and_scoring_from_a_features_file_need_no_encoder(monkeypatch):
    names = [image.name for images in few_scenes().splits.values() for image in images]
    np.savez("a,b.npz", names=names, features=np.random.default_rng(0).random((len(names), 4096)))
    monkeypatch.setattr("phicap.inputs.encoders.vgg16.VGG16.published_file", None)
    assert run_cli("train", *QUICK, "encoder=vgg16", "data.features=a,b.npz").status == 0
    assert run_cli("eval").status == 0


def test_a_sweep_gives_each_job_a_run_and_survives_a_failed_one():
    sweep = ["-m", *QUICK, "model=flat,phi_lstm", "model.dropout=2,0.1", "run_dir=it's ${a}, b"]
    result = run_cli("train", *sweep)
    assert result.status == 1 and "2 of 4 jobs failed" in result.err
    configs = sorted(Path("it's ${a}, b").glob("*/config.yaml"))
    assert [yaml.safe_load(c.read_text())["model"]["name"] for c in configs] == ["flat", "phi_lstm"]
    assert [path.name for path in Path().iterdir()] == ["it's ${a}, b"]


def test_features_fills_the_cache_for_training(empty_cache):
    assert "84 images" in run_cli("features", *FEW_SCENES).out
    result = run_cli("train", *QUICK)
    assert result.status == 0 and "encoding" not in result.err


@needs_cuda
def test_a_run_moves_from_cuda_to_the_cpu():
    assert run_cli("train", *QUICK, "device=cuda").status == 0
    assert run_cli("eval", "device=cpu").status == 0
