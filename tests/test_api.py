"""The commands, called from Python."""

import gc
import json
import logging
import os
import random
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import hydra
import nbclient
import nbformat
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import phicap
from phicap.launch.arguments import Overrides, override_values
from tests.helpers import FEW_SCENES, ROOT, TINY, few_scenes, run_cli, weights

CONFIG = {key: json.loads(value) for key, value in (text.split("=") for text in TINY)}
RESULTS = {"a.jpg": "A dog runs on the grass.", "b.jpg": "two cats sleep"}
REFERENCES = {"a.jpg": ["a dog runs on the sand", "a brown dog"], "b.jpg": ["Two cats sleep here"]}
pytestmark = pytest.mark.usefixtures("no_java")


def global_state():
    log = logging.getLogger("phicap")
    return [
        (torch.get_rng_state().tolist(), random.getstate(), torch.get_num_threads()),
        (dict(os.environ), os.getcwd(), gc.get_threshold(), signal.getsignal(signal.SIGINT)),
        (
            list(log.handlers),
            log.level,
            list(logging.getLogger().handlers),
            torch.is_grad_enabled(),
        ),
        hydra.core.global_hydra.GlobalHydra.instance().is_initialized(),
    ]


def test_training_twice_gives_the_commands_run_and_leaves_no_state_behind(tiny_run):
    # The caller is a Hydra application, which has switched gradients off.
    with hydra.initialize(None, version_base="1.3"), torch.no_grad():
        before = global_state()
        runs = [phicap.train(CONFIG), phicap.train(CONFIG | {"run_dir": Path("it's, a=b")})]
        scores = phicap.evaluate(runs[1], split="val", overrides={"search.bs": 2})
        assert global_state() == before and hydra.compose(overrides=["+a=1"]) == {"a": 1}
    assert weights(runs[0]) == weights(runs[1]) == weights(tiny_run)
    assert scores == run_cli("eval", runs[0], "--split=val", "search.bs=2", "--json").lines[0]
    assert phicap.train(CONFIG | {"run_dir": "it's, a=b"}) == runs[1] == Path("it's, a=b")


def test_a_sweep_its_comparison_ensemble_and_report():
    before, quick = global_state(), CONFIG | {"train.epochs": 1, "model": "flat"}
    runs = phicap.sweep(quick | {"run_dir": "s"}, {"seed": range(2)})
    assert runs == [Path("s/0"), Path("s/1")] and global_state() == before
    joined = phicap.ensemble(runs, "joined")
    phicap.evaluate(joined, "val")
    table = phicap.compare([*runs, joined], report="table.html")
    assert (
        json.loads(json.dumps(asdict(table))) == run_cli("compare", "s", joined, "--json").lines[0]
    )
    photos = [few_scenes().splits["val"][0].path]
    (caption,) = captions = phicap.Captioner.load(joined).caption(photos)
    phicap.write_report("photos.html", photos, captions)
    assert caption.text in Path("photos.html").read_text() and Path("table.html").exists()
    with pytest.raises(phicap.PhicapError, match=r"failed: 0 \(model.dropout=2\)"):
        phicap.sweep(quick | {"run_dir": "t"}, {"model.dropout": [2, 0]})
    assert phicap.evaluate("t/1")["images"] == 12


def test_scores_are_the_commands_whatever_holds_the_captions():
    listed = [{"image_id": name, "caption": text} for name, text in RESULTS.items()]
    Path("results.json").write_text(json.dumps(listed))
    Path("references.json").write_text(json.dumps(REFERENCES))
    (expected,) = run_cli("score", "results.json", "--references=references.json", "--json").lines
    in_lists = {name: [text] for name, text in RESULTS.items()}
    for results in (RESULTS, in_lists, listed, "results.json"):
        for references in (REFERENCES, Path("references.json")):
            assert phicap.score(results, references) == expected
    assert 0 < expected["bleu_4"] < 100


def test_scoring_imports_no_torch():
    script = f"""
import sys, phicap
assert phicap.score({RESULTS}, {REFERENCES}, meteor=False)["cider"] > 0
assert phicap.chunk("A man rides a red bike.").phrases == ["a man", "a red bike"]
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_other_commands():
    scenes = {key: CONFIG[key] for key in CONFIG if key.startswith("data.")}
    assert phicap.describe_data(scenes) == run_cli("data", *FEW_SCENES, "--json").lines[0]
    assert str(phicap.extract_features(scenes)) in run_cli("features", *FEW_SCENES).out
    assert phicap.show_config({"train": {"patience": None}})["train"]["patience"] is None
    assert [x.sentence for x in phicap.chunk(["a big dog runs", "the red car"])] == [
        "dog runs",
        "car",
    ]


@settings(max_examples=150)
@given(
    st.text("aZ1.e-_ ,=[]{}$:'\"\\/é", min_size=1) | st.sampled_from(["null", "true", "inf", "1e3"])
)
def test_a_text_stays_that_text_on_its_way_through_hydra(text):
    for key in ("data.root", "data.encoding") if "${" not in text else ("data.root",):
        assert override_values(Overrides.of({key: text}).arguments()) == {key: text}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: phicap.train({"train.epoch": 2}), "Did you mean train.epochs"),
        (lambda: phicap.train("model=flat"), "as a dict"),
        (lambda: phicap.train(CONFIG | {"run_dir": "/dev/null/run"}), "/dev/null"),
        (lambda: phicap.sweep({}, {"model": "flat"}), "as a list"),
        (lambda: phicap.sweep({}, {"data.root": ["a", "b"]}), "cannot be swept"),
        (lambda: phicap.evaluate("gone"), "no such folder"),
        (lambda: phicap.evaluate("gone", "validation"), "Unknown split"),
        (lambda: phicap.score(RESULTS), "Give the references"),
        (lambda: phicap.score({}, REFERENCES), "No image_id"),
        (lambda: phicap.score({"a.jpg": None}, REFERENCES), "must be text"),
        (lambda: phicap.score({"a.jpg": ["one", "two"]}, REFERENCES), "more than one caption"),
        (lambda: phicap.score(["a dog"], REFERENCES), "image_id"),
        (lambda: phicap.score(RESULTS, [["a dog"]]), "got a list"),
        (lambda: phicap.score(RESULTS, REFERENCES, {"data": "coco"}), "only override"),
        (lambda: phicap.score(RESULTS, REFERENCES, metrics=["mine"]), "Unknown metric=mine"),
        (lambda: phicap.compare([]), "no finished run"),
        (lambda: phicap.ensemble([], "joined"), "two runs or more"),
        (lambda: phicap.chunk([3]), "must be text"),
        (lambda: phicap.write_report("a.html", ["a.jpg"], []), "a caption for each"),
    ],
)
def test_a_mistake_is_a_phicap_error(call, cause):
    with pytest.raises(phicap.PhicapError, match=cause):
        call()


def test_in_a_notebook_text_stays_text():
    phrase = phicap.Phrase("<i>a dog", -1.0, kept=True, used=False)
    page = phicap.Caption("<script>", -1.0, "", candidates=(phrase,))._repr_html_()
    assert "&lt;script&gt;" in page and "<td>&lt;i&gt;a dog</td><td>-1.00</td><td>kept" in page


def test_every_public_name_is_there_and_in_the_manual():
    manual = (ROOT / "docs/python.md").read_text()
    assert all(getattr(phicap, name) and f"`{name}" in manual for name in phicap.__all__)


def test_the_notebook_runs_and_its_results_draw_themselves():
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [x["data"]["text/html"] for x in outputs if "text/html" in x.get("data", {})]
    assert any("<th>phrase</th>" in x for x in pages) and any("model=flat" in x for x in pages)
