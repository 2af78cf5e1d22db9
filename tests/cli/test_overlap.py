"""A score on photos that the model has learned from says so, beside the score on the others."""

import json
import shutil
from pathlib import Path

import pytest

import phicap
from phicap.pipelines.training_photos import training_photos
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import EVERYDAY, SHIPPED
from phicap.runs.trained_on import TrainedOn
from phicap.utils.settings import with_values
from tests.helpers import SHARED, needs_shared, run_cli
from tests.photos import SMALL, caption, copy_of, overlapping_set, photo, save, write_set

SWELL = ["model=swell_shrink", "model.k=2", "model.swell.width=8", "model.swell.epochs=1"]
SWELL += ["model.swell.align.epochs=1", "model.swell.min_confidence=0"]


def trained(*keys, into="run"):
    result = run_cli("train", *SMALL, *keys, f"run_dir={into}")
    assert result.status == 0, result.err
    return result


def read(path):
    return json.loads(Path(path).read_text())


def test_the_count_stands_everywhere_beside_the_score_on_the_rest():
    data = overlapping_set()
    assert "1 of the 4 photos were trained on" in trained(*data, "model=flat").out
    assert read("run/metrics-val.json")["overlap_images"] == 1
    assert "3 of the 8 photos were trained on. The other 5" in run_cli("eval", "run").out
    metrics, results = read("run/metrics-test.json"), read("run/captions-test.json")
    assert metrics["overlap_images"] == 3 and metrics["signature"].endswith("|overlap:3")

    new = {x["image_id"]: x["caption"] for x in results[3:]}
    references = {f"test-{n}.jpg": caption(n) for n in range(30, 35)}
    expected = phicap.score(new, references, meteor=False)
    for key in ("bleu_4", "rouge_l", "cider", "images"):
        assert metrics["without_overlap"][key] == expected[key]

    Path("theirs.json").write_text(json.dumps({x["image_id"]: x["caption"] for x in results}))
    (scored,) = run_cli("score", "theirs.json", *data, "--json").lines
    assert scored["without_overlap"]["cider"] == expected["cider"]
    table = phicap.compare(["run", "theirs.json"], meteor=False, resamples=100)
    assert [row.overlap_images for row in table.rows] == [3, 3] and "overlap:3" in table.signature
    assert table.rows[0].scores["cider_without_overlap"].mean == pytest.approx(expected["cider"])
    for text in (table.as_text(), table.as_markdown(), table.as_latex()):
        assert "CIDEr-D without overlap" in text
    assert "cider_without_overlap" in table.as_csv() and "overlap_images" in table.as_csv()

    phicap.export("run", "shared")
    card = Path("shared/README.md").read_text()
    assert "| test, without overlap | 5 |" in card and "3 of the 8 test photos" in card


@pytest.mark.parametrize("keys", [["model=flat"], SWELL])
def test_an_export_knows_its_photos_and_holds_none_of_their_names(keys):
    rows = [(f"20240601_15{n:04d}.png", photo(n), caption(n)) for n in range(30)]
    trained(*write_set("own", rows), *keys)
    images = phicap.describe_data({"data": "custom", "data.root": "own"})["splits"]["train"][
        "images"
    ]
    assert read("run/run.json").get("swell", {"images": images})["images"] == images
    phicap.export("run", "shared"), phicap.export("run", "shared.zip")
    assert not any(b"20240601" in x.read_bytes() for x in Path("shared").rglob("*.*"))

    shutil.rmtree("own")
    other = write_set("other", [(f"{n}.jpg", copy_of(n), caption(n), "test") for n in range(40)])
    assert run_cli("eval", "shared.zip", *other, "--json").lines[0]["overlap_images"] == images


@pytest.mark.parametrize("swell", ["regression", "dense_captioner"])
def test_the_swell_leaves_out_copies_of_held_out_photos(swell):
    trained(*overlapping_set(), *SWELL, f"model.swell.name={swell}")
    assert read("run/run.json")["swell"]["images"] == 12 - 4


def test_a_fine_tuned_run_and_an_ensemble_know_their_parents_photos():
    data = overlapping_set()
    trained(*data, "model=flat")
    others = write_set("others", [(f"{n}.png", photo(n), caption(n)) for n in range(50, 80)])
    for seed in (1, 2):
        trained(*others, "init_from=run", f"seed={seed}", into=f"tuned/{seed}")
    phicap.ensemble("tuned", "both")
    for run in ("tuned/1", "both"):
        assert run_cli("eval", run, *data, "--json").lines[0]["overlap_images"] == 3


def test_a_stored_run_keeps_its_splits_and_learns_of_its_overlap():
    rows = [(f"a{n}.png", photo(n), caption(n)) for n in range(30)]
    data = write_set("own", rows + [(f"b{n}.jpg", copy_of(n), caption(n)) for n in range(30)])
    trained(*data, "data.version=1", "model.max_length=20", "model.max_phrase_length=7")
    run = RunFolder(Path("run"))
    config = run.written_config()
    del config["data"]["version"], config["data"]["parts"]
    run.write_config(with_values(config, {}))
    Path("run/trained_on.safetensors").unlink()

    for again in ([], data):
        result = run_cli("eval", "run", *again, "--json")
        assert result.lines[0]["overlap_images"] > 0 and "These are not" not in result.err
    assert "is done already" in trained(*data).err
    assert "epoch 2/2" in trained(*data, "train.epochs=2").err


def test_a_run_does_not_inherit_photos_that_its_shipped_parent_learned_later(monkeypatch):
    for name, count in (("earlier", 30), ("later", 60)):
        rows = [(f"{n}.png", photo(n), caption(n), "train" if n else "val") for n in range(count)]
        trained(*write_set(f"{name}-photos", rows), "model=flat", into=name)
    monkeypatch.setitem(SHIPPED, "everyday", Path("earlier").resolve())
    others = write_set("others", [(f"{n}.png", photo(n), caption(n)) for n in range(70, 100)])
    trained(*others, "init_from=everyday")
    Path("run/trained_on.safetensors").unlink()

    monkeypatch.setitem(SHIPPED, "everyday", Path("later").resolve())
    copies = [save(copy_of(n), f"copy-{n}.jpg") for n in (5, 45)]
    assert training_photos(RunFolder(Path("run"))).has(copies) == [True, False]


@needs_shared
def test_everyday_knows_its_photos_once_they_are_saved_again():
    from PIL import Image

    images = read(SHARED / "coco/dataset_coco.json")["images"][::100]
    originals = (Image.open(SHARED / "coco" / x["filepath"] / x["filename"]) for x in images)
    paths = [save(image.resize((640, 480)), f"{n}.jpg") for n, image in enumerate(originals)]
    expected = [image["split"] in ("train", "restval") for image in images]
    assert TrainedOn.read(RunFolder(EVERYDAY)).has(paths) == expected and not all(expected)
