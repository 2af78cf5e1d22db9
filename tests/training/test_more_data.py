"""Training on more than one data set's photos: `data.text` and `data.also`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from phicap import PhicapError
from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker
from phicap.data.sources import load_captions
from phicap.data.text_only import read_text_only
from phicap.inputs.batch import Column, ImageTable, feature_column
from phicap.inputs.synthetic import with_synthetic
from phicap.runs.folder import RunFolder
from phicap.swell.captions import phrases_of_others
from tests.helpers import FEW_SCENES, STAGED, TINY, few_scenes, make_config, run_cli, weights

ONE, TWO = "A cat, asleep", "An owl on a branch"


def read(name, text):
    Path(name).write_text(text)
    return read_text_only(Path(name), make_config().data, few_scenes())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", f"{ONE}\n\n{TWO}\n"),
        ("a.txt", f"\ufeff{ONE}\r\n{TWO}"),
        ("a.csv", f'Caption\n"{ONE}"\n{TWO}\n'),
        ("a.csv", f"caption\n{ONE}\n{TWO}\n"),
        ("a.csv", f"My notes\nwho;TEXT\nme;{ONE}\n;\nyou;{TWO}\n"),
        ("a.tsv", f"image_id\tcaption\n7\t{ONE}\n8\t{TWO}\n"),
        ("a.txt", f"x.jpg#0\t{ONE}\ny.jpg#0\t{TWO}\n"),
        ("a.txt", f"17_ab {ONE}\n18_cd {TWO}\n"),
        ("a.json", json.dumps([{"id": 7, "caption": ONE}, {"id": 8, "caption": TWO}])),
    ],
)
def test_text_as_people_save_it(name, text):
    assert read(name, text) == [(ONE,), (TWO,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "holds no caption"),
        (f"caption,text\n{TWO},{TWO}", "several columns"),
        (f"7\tme\t{TWO}", "none is called `caption`"),
    ],
)
def test_unclear_text_is_refused(text, message):
    with pytest.raises(PhicapError, match=message):
        read("a.csv", text)


def test_held_out_images_are_left_out():
    held = few_scenes().splits["val"][0]
    rows = f"image\tcaption\tsplit\n{held.name}\t{ONE}\ttrain\nx\t{ONE}\ttest\n"
    assert read("a.tsv", rows + f"y\t{ONE}\ttrain\ny\t{TWO}\ttrain") == [(ONE, TWO)]
    with pytest.raises(PhicapError, match="holds no caption"):
        read("a.txt", "\n".join(held.captions))


def test_a_synthetic_image_shows_a_pair_of_words_that_no_photo_does():
    rng, words = np.random.default_rng(0), "red blue green cat dog owl".split()
    pairs = [(x, y) for x in range(3) for y in range(3, 6) if (x, y) != (0, 5)] * 40
    features = np.eye(6)[pairs].sum(1) + rng.normal(0, 0.02, (len(pairs), 6))
    patches = (features[:, None] + [[-1], [1]]).astype(np.float32)
    rows = np.arange(len(pairs))
    photos = ImageTable(feature_column(features, rows), patches=Column(patches, rows, torch.tensor))
    both = with_synthetic(photos, [[f"{words[x]} {words[y]}"] for x, y in pairs], [["Red owl."]])

    made, shown = both[[len(pairs)]], torch.tensor([[1.0, 0, 0, 0, 0, 1]])
    torch.testing.assert_close(made.features, shown, atol=0.2, rtol=0)
    torch.testing.assert_close(made.patches[0], torch.cat([shown - 1, shown + 1]), atol=0.2, rtol=0)
    assert len(both) == len(pairs) + 1
    assert torch.equal(both[[5, 0]].patches, photos[[5, 0]].patches)


def test_the_shrink_gets_the_phrases_of_an_images_other_captions():
    groups = [["a cat on a mat", "a dog on a mat", "a red ball"], ["an owl"]]
    chunker = load_chunker(make_config().chunker, "cpu")
    chunked = [cached_pairs(chunker, group) for group in groups]
    found = [[x.text for x in regions] for pairs in chunked for regions in phrases_of_others(pairs)]
    assert sorted(found[0]) == ["a dog", "a mat", "a red ball"]
    assert found[2][0] == "a mat" and found[3] == ["an owl"]


def test_text_gives_a_model_of_features_new_words_and_no_stage():
    Path("text.txt").write_text("a red owl sits above a blue square\n" * 30)
    result = run_cli("train", *STAGED["flat"], "train.epochs=1", "data.text=text.txt", "run_dir=r")
    assert result.status == 0, result.err
    run = RunFolder(Path("r"))
    assert "owl" in run.vocabulary() and {epoch["stage"] for epoch in run.history()} == {"model"}


def test_the_shrinks_text_stage_comes_first_and_teaches_new_words():
    model = "swell_shrink"
    Path("text.txt").write_text("a red owl sits above a blue square\n" * 30)
    options = [*STAGED[model], "train.epochs=1", "text_stage.epochs=1", "text_stage.batch_size=20"]
    options += ["data.text=text.txt", "run_dir=run", "train.monitor=loss"]
    result = run_cli("train", *options)
    assert result.status == 0, result.err
    run = RunFolder(Path("run"))
    text, main = run.history()[-2:]
    photos = 24
    assert (text["stage"], text["step"]) == ("text", -(-(5 * photos + 30) // 20))
    assert (main["stage"], main["step"]) == ("model", 5 * photos // 20)
    assert "owl" in run.vocabulary()

    before = weights("run")
    Path("text.txt").write_text("a red owl sits above a blue square\n" * 29)
    assert "data.text has changed" in run_cli("train", *options, "train.epochs=2").err
    Path("text.txt").unlink()
    assert run_cli("eval", "run").status == 0 and weights("run") == before


def test_a_model_that_reads_boxes_takes_no_text():
    Path("text.txt").write_text(TWO)
    options = [*STAGED["swell_shrink"], "model.summarizer=conv", "data.text=text.txt"]
    assert "this model reads boxes" in run_cli("train", *options).err


def other_set(name, count):
    Path(name).mkdir()
    for at in range(count):
        Image.new("RGB", (32, 32), (at, len(name), 0)).save(f"{name}/{at}.png")
    rows = [f"{at}.png,a dark owl" for at in range(count)]
    Path(name, "captions.csv").write_text("\n".join(["image,caption", *rows]))


def test_other_sets_add_only_to_training_and_never_a_held_out_photo():
    own = few_scenes()
    other_set("one", 20)
    other_set("other set", 5)
    shutil.copy(own.splits["test"][0].path, "one/3.png")
    both = load_captions(make_config(*FEW_SCENES, "data.also=[one,other set]").data)
    assert len(both.splits["train"]) == 60 + 19 + 5 == len({x.name for x in both.images}) - 24
    assert all(both.splits[split] == own.splits[split] for split in ("val", "test"))
    assert any("listed already" in line and "3.png" in line for line in both.problems)
    with pytest.raises(PhicapError, match=r"data\.also names gone"):
        load_captions(make_config(*FEW_SCENES, "data.also=gone").data)


def test_a_run_on_two_sets_is_scored_from_any_folder(monkeypatch):
    other_set("one", 6)
    assert run_cli("train", *TINY, "train.epochs=1", "data.also=one", "run_dir=run").status == 0
    assert "owl" in RunFolder(Path("run")).vocabulary()
    monkeypatch.chdir("one")
    assert run_cli("eval", "../run", "--json").lines[0]["images"] == 12
