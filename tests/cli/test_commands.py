import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from phicap.cli.main import COMMANDS
from tests.helpers import FEW_SCENES, TINY, few_scenes, needs_java, run_cli

METRICS = {"bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"}
FIGURES = {"images", "signature", "unique", "seen", "length", "words"}


@pytest.fixture
def scene():
    return shutil.copy(few_scenes().splits["test"][0].path, "scene.png")


@pytest.mark.parametrize(
    "arguments", [["--help"], *([name, "--help"] for name in COMMANDS), ["data", *FEW_SCENES]]
)
def test_help_and_data_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "phicap", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout and "phicap.cli" in result.stderr and "torch" not in result.stderr


def test_eval_takes_the_newest_run_and_explains_a_missing_java(tiny_run):
    for name in ("b", "a"):
        shutil.copytree(tiny_run, f"runs/{name}", copy_function=shutil.copy)
    result = run_cli("eval", "--json")
    (metrics,) = result.lines
    assert result.status == 0 and "newest run, runs/a" in result.err and "needs Java" in result.err
    assert set(metrics) >= METRICS | FIGURES and metrics["meteor"] is None
    assert "split:test|images:12|references:5" in metrics["signature"]
    assert json.loads(Path("runs/a/metrics-test.json").read_text()) == metrics
    first = json.loads(Path("runs/a/captions-test.json").read_text())[0]
    assert first["image_id"] == "test-00000.png" and set(first) == {"image_id", "caption"}


@needs_java
def test_eval_with_java_has_meteor(run):
    assert run_cli("eval", run, "--json", java=True).lines[0]["meteor"] > 0


def test_eval_with_other_search_settings_overwrites_no_result(run):
    before = (run / "captions-val.json").read_bytes()
    assert run_cli("eval", run, "search.bs=1", "--split", "val", "search.bp=1").status == 0
    assert (run / "captions-val.json").read_bytes() == before
    assert (run / "captions-val-bp=1-bs=1.json").read_bytes() != before


def test_results_use_coco_ids(run):
    source = few_scenes().source
    content = json.loads(source.read_text())
    for number, image in enumerate(content["images"]):
        image["cocoid"] = number
    Path("dataset_coco.json").write_text(json.dumps(content))
    coco = ["data=coco", "data.root=.", f"data.images={source.parent}", "encoder=pixels"]
    assert run_cli("train", *coco, "model.width=8", "train.epochs=1", "run_dir=r").status == 0
    results = json.loads(Path("r/captions-val.json").read_text())
    assert [result["image_id"] for result in results] == list(range(60, 72))


def test_caption_takes_any_file_name(tiny_run, scene):
    names = [shutil.copy(scene, name) for name in ("café.jpg", "a (1).jpg", "a,b.jpg", "lr=0.1")]
    result = run_cli("caption", *names, "--run", tiny_run, "--json", "search.bp=4")
    assert [line["image"] for line in result.lines] == names
    for line in result.lines:
        assert len(line["candidates"]) == 4 and line["score"] < 0
        assert line["phrases"] and all(p["text"] in line["caption"] for p in line["phrases"])


def test_one_broken_image_costs_only_itself(tiny_run, scene):
    Path("broken.jpg").write_text("no picture")
    result = run_cli("caption", ".", "--run", tiny_run, "--explain")
    assert result.status == 1 and "broken.jpg" in result.err
    assert result.out.startswith("scene.png\t") and "used" in result.out


def test_chunk_reads_arguments_and_files():
    Path("c.txt").write_bytes(b"\xef\xbb\xbfTwo dogs run.\r\n\r\n")
    result = run_cli("chunk", "E=mc2 is THE LAW", "--file", "c.txt", "--json", "chunker=builtin")
    assert result.lines[0]["caption"] == "E=mc2 is THE LAW"
    assert result.lines[1:] == [
        {"caption": "Two dogs run.", "sentence": "dogs run", "phrases": ["two dogs"]}
    ]


def test_data_reports_what_was_read():
    (report,) = run_cli("data", "--json", *FEW_SCENES).lines
    assert report["splits"]["val"] == {"images": 12, "captions": 60}
    assert report["vocabulary"] > 30 and report["unknown_words"]["train"] < 5
    assert all("repeated" in problem for problem in report["problems"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("train data=flickr8k", "there is no folder data/flickr8k"),
        ("data data=coco data.root=.", "holds none of dataset_coco.json"),
        (
            "train data=flicker",
            "Unknown data=flicker. Choose from: coco, custom, flickr30k, flickr8k",
        ),
        ("train train.epoch=3", "Did you mean train.epochs?"),
        ("train -m train.epoch=3,4", "Did you mean train.epochs?"),
        ("train model=flat search.bp=3", "Unknown key search.bp"),
        ("train +foo=1", "Unknown key foo"),
        ("train train.epochs=0", "train.epochs=0: Input should be greater than 0"),
        ("train model.width=wide", "model.width=wide"),
        ("train search.bs=100000", "less than or equal to 1000"),
        ("train model.width=100000", "less than or equal to 8192"),
        ("train model.max_length=100000", "less than or equal to 2000"),
        ("train data=custom", "there is no folder data/custom"),
        ("train data=custom data.root=.", "holds no captions"),
        (f"train {' '.join(TINY)} encoder=hub", "encoder=hub needs a name"),
        (f"train {' '.join(TINY)} encoder=external", "It needs data.features"),
        ("train init_from=nowhere", "nowhere is not a run"),
        (f"chunk {'dog' * 4000}", "12,000 characters, and the limit is 10,000"),
        ("train train=5", "train is a group of keys"),
        ("train seed=1,2", "sweep with `train -m`"),
        ("train seed=(", "Cannot read 'seed=('"),
        ("train flickr8k", "Expected KEY=VALUE"),
        ("train run_dir=", "names no path"),
        ("train device=abacus", "Cannot use device=abacus"),
        ("train encoder.weights=w.pth", "takes no weights"),
        (f"train {' '.join(TINY)} data.features=gone.npz", "gone.npz"),
        (f"train {' '.join(TINY)} text.min_count=99999", "Lower text.min_count"),
        ("eval", "no finished run under runs/"),
        ("eval .", "is not a run"),
        ("eval RUN model.width=3", "model.width was fixed when the run was trained"),
        ("eval RUN search.bss=3", "Did you mean search.bs?"),
        ("eval RUN search.bs=0", "search.bs=0"),
        ("eval RUN search.bs=1,2", "give one value"),
        ("caption gone.jpg --run RUN", "Cannot read gone.jpg"),
        ("caption . --run RUN", "no images in ."),
        ("caption a.jpg --run nowhere", "nowhere is not a run"),
        ("chunk", "Give a caption"),
        ("chunk --file gone.txt", "Cannot read gone.txt"),
        ("chunk dog chunker=spacy chunker.model=none_such", "spaCy"),
        ("explode", "invalid choice"),
    ],
    ids=lambda text: text[:60],
)
def test_a_mistake_gets_a_short_message_and_status_2(call, message, tiny_run):
    result = run_cli(*(tiny_run if word == "RUN" else word for word in call.split()))
    assert (result.status, result.out) == (2, "")
    assert message in result.err and len(result.err.splitlines()) <= 4
    assert not list(Path().glob("runs/*"))
