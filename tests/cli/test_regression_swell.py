import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from phicap import Captioner, PhicapError
from phicap.data.sources import load_captions
from phicap.inference.trained import TrainedRun
from phicap.inputs.encoders.base import default_encoder
from phicap.swell.folder import UNSEEN
from tests.helpers import FEW_SCENES, TINY_SWELL, few_scenes, make_config, run_cli

REGRESSION = [*TINY_SWELL, "model.swell.name=regression", "train.epochs=6", "text.min_count=2"]


def read(path):
    return json.loads(Path(path).read_text())


def stages(run):
    lines = Path(run, "history.jsonl").read_text().splitlines()
    return list(dict.fromkeys(json.loads(line)["stage"] for line in lines))


def val_paths():
    return [image.path for image in few_scenes().splits["val"]]


def train(*overrides):
    result = run_cli("train", *overrides)
    assert result.status == 0, result.err
    return result


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression") / "run"
    train(*REGRESSION, "search.consensus=1", f"run_dir={folder}")
    return folder


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        (["data=flickr8k"], "regression"),
        (["data=flickr8k", "data.regions=entities"], "dense_captioner"),
        (["data=flickr8k", "model.swell.labels=captions"], "dense_captioner"),
        (["data=flickr8k", "model.summarizer=conv"], "dense_captioner"),
        (["data=flickr8k", "model.arrangement=summary_first"], "dense_captioner"),
        (["data=flickr8k", "encoder=owlvit_base"], "detector"),
        (["data=scenes"], "dense_captioner"),
    ],
)
def test_auto_names_the_swell_that_fits(overrides, name):
    assert make_config("model=swell_shrink", *overrides).resolved().model.swell.name == name


def test_an_export_captions_photos_as_training_scored_them(run, tmp_path, monkeypatch):
    assert stages(run) == ["alignment", "model"]
    assert "features of training photos" in run_cli("export", run, "--into", "model").err
    assert (run / "swell" / UNSEEN).exists() and not Path("model/swell", UNSEEN).exists()
    paths = val_paths()
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "new cache"))
    captions = Captioner.load("model").caption(paths)
    assert [x.text for x in captions] == [x["caption"] for x in read(run / "captions-val.json")]

    boxes = [phrase.box for caption in captions for phrase in caption.phrases]
    assert all(0 <= x1 < x2 <= 96 and 0 <= y1 < y2 <= 96 for x1, y1, x2, y2 in boxes)
    assert len(set(boxes)) > len(captions)


def test_each_words_source_holds_that_word_and_is_shown(run):
    photo = val_paths()[0]
    (line,) = run_cli("caption", photo, "--run", run, "--json", "--report", "page.html").lines
    assert " ".join(word["text"] for word in line["words"]) == line["caption"]
    sourced = [word for word in line["words"] if "phrase" in word]
    assert sourced
    assert all(x["text"] in line["phrases"][x["phrase"]]["text"].split() for x in sourced)
    source = line["phrases"][sourced[0]["phrase"]]["text"]
    assert f'<td dir="auto">{source}</td>' in Path("page.html").read_text()
    rows = run_cli("caption", photo, "--run", run, "--explain").out.splitlines()
    assert rows[1].split() == ["words", "region", "came", "from"]
    assert any(row.endswith(f" {sourced[0]['phrase'] + 1}  {source}") for row in rows)


def test_phrases_can_be_summarized_without_their_photo_despite_consensus(run):
    plain = Captioner.load(run, {"search.consensus": 0})
    (caption,) = plain.caption(val_paths()[0])
    again = Captioner.load(run).summarize(caption.phrases, caption.size)
    assert (again.text, again.words) == (caption.text, caption.words)


def hits(regions, images):
    """The share of the regions' phrases that are in their own image's captions."""
    found = [
        region.text in " ".join(image.captions).lower()
        for own, image in zip(regions[range(len(images))], images, strict=True)
        for region in own[:6]
    ]
    return np.mean(found)


def test_the_shrink_trains_on_phrases_that_are_no_better_than_a_new_photos(run):
    source = TrainedRun.load(run, {}).source()
    more = load_captions(make_config(*FEW_SCENES, "data.scenes.val=200").data)
    train_images, new_images = few_scenes().splits["train"], more.splits["val"]
    seen = hits(source.table(train_images).regions, train_images)
    unseen = hits(source.table(train_images, to_train_on=True).regions, train_images)
    new = hits(source.table(new_images).regions, new_images)
    assert seen > new + 0.2 and abs(unseen - new) < 0.08


def test_a_dense_captioners_folds_swell_every_training_photo():
    train(*TINY_SWELL, "train.epochs=1", "run_dir=plain")
    train(*TINY_SWELL, "train.epochs=1", "model.swell.folds=2", "run_dir=r")
    assert stages("r") == ["swell", "fold_1", "fold_2", "model"]
    source, images = TrainedRun.load(Path("r"), {}).source(), few_scenes().splits["train"]
    tables = source.table(images), source.table(images, to_train_on=True)
    seen, unseen = (table.regions[range(len(images))] for table in tables)
    assert all(b and a[0].box != b[0].box for a, b in zip(seen, unseen, strict=True))
    weights = "swell/weights.safetensors"
    assert Path("r", weights).read_bytes() == Path("plain", weights).read_bytes()


def test_consensus_can_be_added_to_a_dense_captioners_run(swell_run):
    shutil.copytree(swell_run, "r")
    assert run_cli("eval", "r", "--split", "val", "search.consensus=50").status == 0
    (file,) = Path("r").glob("captions-val-*.json")
    captions = Captioner.load("r", {"search.consensus": 50}).caption(val_paths())
    assert [x.text for x in captions] == [x["caption"] for x in read(file)]
    assert read(file) != read("r/captions-val.json")


def test_a_reused_swell_gives_the_same_run(run):
    train(*REGRESSION, f"model.swell.reuse={run}", "run_dir=r")
    assert Path("r/weights.safetensors").read_bytes() == (run / "weights.safetensors").read_bytes()
    train(*REGRESSION, f"model.swell.reuse={run}", "model.unseen_regions=false", "run_dir=seen")
    assert (
        Path("seen/weights.safetensors").read_bytes() != Path("r/weights.safetensors").read_bytes()
    )


def test_fine_tuning_keeps_the_parents_phrases_and_learns_new_ones(run):
    listing = read(few_scenes().source)
    for image in listing["images"]:
        for sentence in image["sentences"]:
            sentence["raw"] = sentence["raw"].replace("circle", "disc")
    Path("discs.json").write_text(json.dumps(listing))
    data = ["data=flickr8k", "data.captions=discs.json", f"data.images={val_paths()[0].parent}"]
    train(f"init_from={run}", *data, "train.epochs=1", "run_dir=r")
    parent, child = (TrainedRun.load(Path(x), {}).source().proposer for x in (run, "r"))
    assert child.phrases.texts[: len(parent.phrases.texts)] == parent.phrases.texts
    said = " ".join(x.text for y in Captioner.load("r").caption(val_paths()) for x in y.phrases)
    assert said.count("disc") > said.count("circle")


def test_captions_without_photos_give_phrases_and_train_the_shrink():
    lines = [f"{at // 2}\ta purple zebra beside a red circle {at}" for at in range(20)]
    Path("text.tsv").write_text("\n".join(["image_id\tcaption", *lines]))
    quick = ["model.swell.regression.box_photos=0", "train.epochs=1"]
    train(*REGRESSION, *quick, "data.text=text.tsv", "run_dir=r")
    assert stages("r") == ["text", "model"]
    assert "a purple zebra" in TrainedRun.load(Path("r"), {}).source().proposer.phrases.texts
    (caption,) = Captioner.load("r").caption(val_paths()[0])
    assert {phrase.box for phrase in caption.phrases} == {(0, 0, 96, 96)}


def test_a_file_of_features_is_enough_without_the_photos():
    images = few_scenes().images
    encoder = default_encoder("pixels", "cpu")
    features, _ = encoder.encode([encoder.preprocess(image.path) for image in images])
    np.savez("features.npz", names=[image.name for image in images], features=features.numpy())
    shutil.copy(few_scenes().source, "scenes.json")
    data = ["data=flickr8k", "data.captions=scenes.json", "data.images=nowhere"]
    data += ["encoder=external", "data.features=features.npz"]
    train("model=swell_shrink", *data, "model.width=8", "train.epochs=1", "run_dir=r")
    assert run_cli("eval", "r", "--json").lines[0]["images"] == 12


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.summarizer=conv"], "Set model.swell.name=dense_captioner"),
        (["data.scenes.train=1", "text.min_count=1"], "nothing to propose"),
        (["model.k=41"], "regions at most"),
    ],
)
def test_what_it_cannot_do_is_refused_before_training(overrides, message):
    result = run_cli("train", *REGRESSION, *overrides, "run_dir=r")
    assert result.status == 2 and message in result.err and not Path("r").exists()


def test_damaged_files_are_named(run):
    Path(shutil.copytree(run, "a"), "swell", UNSEEN).write_text("[]")
    result = run_cli("train", *REGRESSION, "model.swell.reuse=a", "run_dir=b")
    assert result.status == 2 and UNSEEN in result.err
    shutil.copy(run / "weights.safetensors", "a/swell/weights.safetensors")
    with pytest.raises(PhicapError, match=r"swell.*weights"):
        Captioner.load("a")
