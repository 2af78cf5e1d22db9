"""`phicap caption --sidecars` and `--output`."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet
from pycocotools.coco import COCO

from phicap.data.caption_files import read_caption_file
from phicap.data.results import NO_KEYS
from phicap.data.saving import results_file
from tests.data.own import read, write
from tests.helpers import few_scenes, run_cli

NAMES = ["a.png", "b.png", "more/a.png", "=c.png"]
OUTPUTS = ["c.csv", "c.tsv", "c.parquet", "c.json", "c.jsonl", "own/metadata.jsonl", "out/c.csv"]


@pytest.fixture
def caption(tiny_run):
    scenes = few_scenes().splits["val"]
    write({name: scene.path.read_bytes() for name, scene in zip(NAMES, scenes, strict=False)})
    Path("out").mkdir()

    def run(*arguments, status=0):
        result = run_cli("caption", *arguments, "--run", tiny_run, "--json")
        assert result.status == status, result.err
        return {line["image"]: line["caption"] for line in result.lines}, result.err

    return run


def trained_on(**settings):
    images = read(val_share=0, test_share=0, **settings).images
    return {image.path.resolve(): list(image.captions) for image in images}


def by_path(captions):
    return {Path(name).resolve(): [text] for name, text in captions.items()}


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_second_job_adds_what_is_missing_and_train_and_check_read_it(output, caption):
    first, _ = caption("own/more", "--output", output, "--prefix", "=sks,")
    second, err = caption("own", "--output", output)
    assert first["own/more/a.png"].startswith("=sks, a ") and "skipped: 1." in err
    assert sorted(second) == ["own/=c.png", "own/a.png", "own/b.png"]
    assert caption("own", "--output", output)[0] == {}
    assert trained_on(captions=Path(output)) == by_path(first | second)
    entries = read_caption_file(Path(output), None, NO_KEYS).entries
    assert {x.photo.resolve(): [x.caption] for x in entries} == by_path(first | second)
    if output.endswith(".csv"):
        rows = csv.reader(Path(output).read_text().splitlines())
        assert not any(cell.startswith("=") for row in rows for cell in row)


def test_metadata_and_results_have_the_keys_that_their_readers_need(caption):
    said, _ = caption("own/more", "--output", "own/metadata.jsonl")
    record = {"file_name": "more/a.png", "text": said["own/more/a.png"], "model_labelled": True}
    assert json.loads(Path("own/metadata.jsonl").read_text()) == record
    photo = shutil.copy("own/a.png", "COCO_val2014_000000000042.png")
    said, _ = caption(photo, "--output", "results.json")
    write({"references.json": {"info": {}, "images": [{"id": 42}], "annotations": []}}, ".")
    results = COCO("references.json").loadRes("results.json")
    assert results.imgToAnns[42][0]["caption"] == said[photo]


def test_a_users_table_keeps_its_captions_and_columns_and_has_its_gaps_filled(caption):
    mine = [
        "\ufeffMy photos",
        "n;File;Caption",
        "007;A.PNG;Mine, all mine",
        "8;b;NA",
        "9;x.png;Gone",
    ]
    write({"t.csv": "\r\n".join(mine)})
    said, _ = caption("own/a.png", "own/b.png", "own/=c.png", "--output", "own/t.csv")
    assert Path("own/t.csv").read_bytes().decode().split("\r\n") == [
        "\ufeffMy photos",
        "n;File;Caption;model_labelled",
        "007;A.PNG;Mine, all mine;False",
        f"8;b;{said['own/b.png']};True",
        "9;x.png;Gone;False",
        f";./=c.png;{said['own/=c.png']};True",
        "",
    ]
    said, _ = caption("own/a.png", "--output", "own/t.csv", "--overwrite")
    assert f"007;A.PNG;{said['own/a.png']};True" in Path("own/t.csv").read_text()


def test_a_parquet_file_keeps_its_types(caption):
    mine = {"image": ["a.png"], "caption": [None], "n": pyarrow.array([3], pyarrow.int8())}
    parquet.write_table(pyarrow.table(mine), "own/t.parquet")
    said, _ = caption("own/a.png", "own/b.png", "--output", "own/t.parquet")
    table = parquet.read_table("own/t.parquet")
    assert table["caption"].to_pylist() == list(said.values())
    assert table["n"].to_pylist() == [3, None] and table["n"].type == pyarrow.int8()


def test_sidecars_never_replace_a_users_text_unasked(caption):
    shutil.copy("own/a.png", "own/b.jpg")
    write({"a.png.TXT": "Mine, all mine", "more/a.txt": "\n"})
    said, _ = caption("own", "--sidecars")
    assert sorted(said) == ["own/=c.png", "own/b.jpg", "own/b.png", "own/more/a.png"]
    assert Path("own/b.jpg.txt").exists() and Path("own/=c.txt").exists()
    assert trained_on() == by_path(said | {"own/a.png": "Mine, all mine"})
    assert caption("own", "--sidecars")[0] == {}
    said, _ = caption("own", "--sidecars", "--overwrite", "--prefix", "sks")
    assert len(said) == 5 and trained_on() == by_path(said)


def test_an_interrupted_job_has_saved_all_that_it_printed(caption, monkeypatch):
    add = results_file.ResultsFile.add

    def add_or_stop(self, photo, text):
        if photo == "own/more/a.png":
            raise KeyboardInterrupt
        add(self, photo, text)

    with monkeypatch.context() as patch:
        patch.setattr(results_file.ResultsFile, "add", add_or_stop)
        first, _ = caption("own", "--output", "c.parquet", status=130)
    assert parquet.read_table("c.parquet")["caption"].to_pylist() == list(first.values())
    assert len(first) == 3 and list(caption("own", "--output", "c.parquet")[0]) == [
        "own/more/a.png"
    ]


def test_two_jobs_share_a_file():
    one, other = (results_file.ResultsFile(Path("c.csv"), [x], False) for x in ("a.png", "b.png"))
    assert (one.to_caption(), other.to_caption()) == (["a.png"], ["b.png"])
    one.add("a.png", "A dog runs.")
    other.add("b.png", "A cat sits.")
    rows = Path("c.csv").read_text().splitlines()
    assert rows[1:] == ["a.png,A dog runs.,True", "b.png,A cat sits.,True"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output c.xlsx", "ends in .csv"),
        ("--output nowhere/c.csv", "no folder"),
        ("--output out/metadata.jsonl", "must lie in its photos' folder"),
        ("--output coco.json", "can add captions only"),
        ("--output two.csv", "can add captions only"),
        ("--output bare.csv", "can add captions only"),
        ("--output prices.csv", "no header"),
        ("--overwrite", "goes with"),
    ],
)
def test_refusals_change_nothing(arguments, message, caption):
    files = {
        "coco.json": '{"annotations": [{"image_id": 1, "caption": "A dog."}]}',
        "two.csv": "image,caption_1,caption_2\na.png,A dog.,A cat.",
        "bare.csv": "a.png,A dog.",
        "prices.csv": "fruit,price\napple,3",
    }
    write(files, ".")
    said, err = caption("own", *arguments.split(), status=2)
    assert not said and message in err
    assert {name: Path(name).read_text() for name in files} == files
