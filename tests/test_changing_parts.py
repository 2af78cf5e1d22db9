"""The worked examples of docs/extending.md, run as they stand there."""

import re
from pathlib import Path

import pytest

import phicap
from phicap.models.ensemble import Ensemble
from phicap.models.settings import CaptionOptions
from phicap.runs.folder import RunFolder
from phicap.testing import MODEL_CHECKS, random_images, steady_model
from phicap.utils import registry
from phicap.utils.settings import flatten
from tests.helpers import ROOT, TINY, few_scenes, run_cli

QUICK = [*TINY, "train.epochs=1"]


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    names = {"__name__": "notebook"}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if "\nclass " in block:
            exec(block, names)
    return names


@pytest.mark.parametrize(
    ("model", "parent", "preset"),
    [
        ("mean_phi", "phi_lstm", {}),
        ("mean_phi", "phi_lstm", {"data": "custom"}),
        ("mean_phi", "phi_lstm", {"experiment": "paper_flickr8k"}),
        ("mean_phi", "phi_lstm", {"experiment": "best_coco", "model.width": 12}),
        ("max_shrink", "swell_shrink", {}),
    ],
)
def test_a_subclass_has_its_parents_config(model, parent, preset):
    ours, theirs = (flatten(phicap.show_config(preset | {"model": x})) for x in (model, parent))
    assert ours == theirs | {"model.name": model}


@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize("model", ["mean_phi", "max_shrink"])
def test_a_subclass_keeps_the_contract(model, check):
    check({"model": model, "model.width": 8})


@pytest.mark.parametrize("include", [(), ("a b",)])
def test_a_new_eq_9_reaches_every_search(include):
    def scores(name, copies=1):
        model, search = steady_model(phicap.show_config({"model": name, "model.width": 8}), 0)
        model.indicator.weight.data.mul_(-1 if flip else 1)
        generator = Ensemble([model] * copies) if copies > 1 else model
        beams = generator.beams(random_images(model, 4), CaptionOptions(search, include))
        return [caption.score for beam in beams for caption in beam]

    differs = []
    for flip in (False, True):  # With one of the two signs, phrases are indicated.  # noqa: B007
        assert scores("mean_phi", copies=2) == pytest.approx(scores("mean_phi"), abs=1e-4)
        differs.append(scores("mean_phi") != pytest.approx(scores("phi_lstm"), abs=1e-3))
    assert any(differs)


def test_a_sweep_compares_a_subclass_with_its_parent_on_equal_terms():
    result = run_cli("train", "-m", *QUICK, "model=phi_lstm,mean_phi", "run_dir=sweep")
    assert result.status == 0, result.err
    parent, child = (flatten(RunFolder(Path("sweep", job)).config()) for job in "01")
    assert {key for key in parent if parent[key] != child[key]} == {"model.name", "run_dir"}


def test_a_users_swell_feeds_training_and_captioning(examples, monkeypatch):
    keys = [*QUICK, "model=swell_shrink", "model.swell.name=halves"]
    result = run_cli("train", *keys, "run_dir=r")
    assert result.status == 0, result.err
    photo = few_scenes().images[0].path
    (caption,) = phicap.Captioner.load("r").caption(photo)
    assert [phrase.text for phrase in caption.phrases] in (["the left"], ["the right"])

    in_pixels = phicap.Region("all", (0, 0, 96, 96))
    monkeypatch.setattr(examples["Halves"], "brighter_half", lambda self, photo: in_pixels)
    assert "fractions of the photo" in run_cli("train", *keys, "run_dir=edited").err


def test_a_users_reranker_has_the_last_word(tiny_run):
    photos = [image.path for image in few_scenes().images[:6]]
    plain = phicap.Captioner.load(tiny_run)
    reranked = phicap.Captioner.load(tiny_run, {"search.rerankers": ["longest"]})
    before, after = ([len(x.text) for x in each.caption(photos)] for each in (plain, reranked))
    assert all(old <= new for old, new in zip(before, after, strict=True)) and before != after
    assert "Unknown reranker=none" in run_cli("train", *QUICK, "search.rerankers=[none]").err


def test_fine_tuning_keeps_a_runs_rerankers():
    assert run_cli("train", *QUICK, "search.rerankers=[longest]", "run_dir=r").status == 0
    assert phicap.show_config({"init_from": "r"})["search"]["rerankers"] == ["longest"]
