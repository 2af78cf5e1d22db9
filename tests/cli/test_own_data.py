"""A user's own photos, captions and features, through the commands."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

from phicap import Captioner
from phicap.chunking.chunkers.builtin import BuiltinChunker
from phicap.inputs.cache import FeatureStore
from phicap.pipelines.sizing import sized_settings
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import SHIPPED
from tests.data.own import coco, read, table, write
from tests.helpers import TINY_SWELL, contents, few_scenes, run_cli
from tests.inputs.test_store import Counting

OWN = ["data=custom", "data.root=own"]
QUICK = [*OWN, "encoder=pixels", "model.width=8", "train.epochs=1", "run_dir=r"]


@pytest.fixture
def photos():
    """Forty, with one or two captions each."""
    images = few_scenes().splits["train"][:40]
    rows = [f"{x.name},{y}\n" for n, x in enumerate(images) for y in x.captions[: 1 + n % 2]]
    write({"captions.tsv": "".join(row.replace(",", "\t", 1) for row in rows)})
    return [Path(shutil.copy(image.path, "own")) for image in images]


def recaption(old, new):
    path = Path("own/captions.tsv")
    path.write_text(path.read_text().replace(old, new), encoding="utf-8")


def test_forty_images_train_with_settings_for_their_size(photos):
    train = ["train", *OWN, "encoder=pixels", "model.width=32", "run_dir=r"]
    result = run_cli(*train)
    assert result.status == 0 and "text.min_count=1 train.batch_size=8" in result.err
    losses = [epoch["val_loss"] for epoch in RunFolder(Path("r")).history()]
    assert min(losses) < 0.7 * losses[0] and "warning: Few" not in result.err
    assert RunFolder(Path("r")).config()["train"]["batch_size"] == 8
    assert "done already" in run_cli(*train).err
    assert run_cli("eval", "r", "--json").lines[0]["images"] == len(read().splits["test"])


def test_a_large_set_gets_the_usual_settings():
    assert list(sized_settings(30_000, 1000).values()) == [24, 5, 300, 11, "cider"]


def test_data_reports_every_kind_of_problem(photos):
    write({"val.txt": photos[-1].name})
    shutil.copy(photos[9], photos[-1])
    shutil.copy(photos[0], "own/spare.png")
    os.truncate(photos[0], 200)
    with open("own/captions.tsv", "a") as file:
        file.write("gone.png\tA zebra.\ngone.png\ta  Zebra\ngone.png\t\nlost.png\tA zebra.\n")
    (report,) = run_cli("data", *OWN, "--json").lines
    problems = "\n".join(report["problems"])
    for line in (
        "no caption names, which are left out (1): spare.png",
        "an empty caption, which is left out (1): gone.png",
        "are missing (2): ",
        f"are unreadable (1): {photos[0]} (",
        "a copy in another split (1)",
        "a repeated caption, which is kept (1): gone.png",
        "'a zebra' (2)",
    ):
        assert line in problems
    assert "unreadable" not in run_cli("data", *OWN, "--quick").out


def test_the_share_of_unknown_words():
    write({"c.csv": "image,caption,split\na.jpg,a dog,train\nb.jpg,a big wet dog,val\n"})
    (report,) = run_cli("data", *OWN, "--json").lines
    assert report["unknown_words"] == {"train": 0, "val": 50, "test": None}


def test_captions_in_another_language_train_without_a_chunker(photos):
    write({"captions.tsv": "".join(f"{x.name}\tСобака бежит по зелёной траве\n" for x in photos)})
    assert "Few noun phrases" in run_cli("data", *OWN).out
    assert "only English" in run_cli("train", *QUICK).err
    assert run_cli("train", *QUICK, "model=flat").status == 0
    assert "зелёной" in RunFolder(Path("r")).vocabulary()


@pytest.mark.parametrize("model", [[], [x for x in TINY_SWELL if x.startswith("model")]])
def test_a_broken_photo_costs_only_itself(photos, model):
    splits = read().splits
    for split in splits.values():
        split[0].path.write_text(f"{split[0].name} is no picture")
    for call, split in (
        (["features", *model, *QUICK], "test"),
        (["train", *model, *QUICK], "train"),
        (["eval", "r", "--json"], "test"),
    ):
        result = run_cli(*call)
        assert result.status == 1 and f"{splits[split][0].name}: not an image" in result.err
    assert result.lines[0]["images"] == len(splits["test"]) - 1


def test_a_benchmark_without_its_split_is_not_comparable(photos):
    write({"captions.txt": table(*(photo.name for photo in photos))})
    kaggle = [*QUICK, "data=flickr8k"]
    assert "not comparable with papers" in run_cli("data", *kaggle).out
    for result in (run_cli("train", *kaggle), run_cli("eval", "r")):
        assert "not comparable with papers" in result.err and "|standard_split:no" in result.out


def test_a_split_without_references_is_captioned_beside_the_runs_own_results(photos):
    assert run_cli("train", *QUICK).status == 0 and run_cli("eval", "r").status == 0
    own = contents("r")
    write({"image_info_test2014.json": coco(photos[0].name, first_id=77, captioned=False)})
    result = run_cli("eval", "r", "data.captions=own/image_info_test2014.json", "--json")
    (metrics,) = result.lines
    assert result.status == 0 and (metrics["cider"], metrics["seen"]) == (None, None)
    (file,) = Path("r").glob("captions-test-data=*.json")
    caption = Captioner.load("r").caption(photos[0])[0].text
    assert json.loads(file.read_text()) == [{"image_id": 77, "caption": caption}]
    assert str(file) in result.err and own.items() <= contents("r").items()


@pytest.fixture
def vectors(photos):
    return FeatureStore(Counting()).features(photos)[range(len(photos))].numpy()


def test_given_features_need_no_photos_and_caption_only_through_their_own_encoder(photos, vectors):
    names = [photo.name for photo in photos]
    for name, features in (("same", vectors), ("other", vectors[:, ::-1])):
        np.savez(name, names=names, features=features)
        assert run_cli("train", *QUICK, f"data.features={name}.npz", f"run_dir={name}").status == 0
    assert run_cli("caption", photos[0], "--run", "same")[::2] == (0, "")
    result = run_cli("caption", photos[0], "--run", "other")
    assert result.status == 2 and "that pixels does not make of the same photos" in result.err

    shutil.copy(photos[0], "new.png")
    for photo in photos:
        photo.unlink()
    assert run_cli("train", *QUICK, "data.features=same.npz").status == 0
    assert run_cli("eval", "r").status == 0
    assert "not here to check" in run_cli("caption", "new.png", "--run", "r").err
    result = run_cli("train", *OWN, "data.features=same.npz")
    assert result.status == 2 and "336 wide, but dinov2_small makes 768" in result.err


@pytest.mark.parametrize("encoder", ["vgg16", "external"])
def test_features_from_foreign_weights_score_but_caption_no_photos(encoder):
    images = [
        {"filename": f"{n}.jpg", "imgid": 8 - n, "split": split, "sentences": [{"raw": "A dog."}]}
        for n, split in enumerate(["train", "val", "test"] * 3)
    ]
    write({"dataset.json": {"images": images}})
    scipy.io.savemat("own/vgg_feats.mat", {"feats": np.eye(4096, 9, dtype=np.float32)})
    given = [*QUICK, f"encoder={encoder}", "data.features=own/vgg_feats.mat"]
    assert run_cli("train", *given).status == 0 and run_cli("eval", "r").status == 0
    for call in (["caption", "a.jpg", "--run", "r"], ["eval", "r", "data.features=null"]):
        result = run_cli(*call)
        assert result.status == 2 and "can score but not caption photos" in result.err


@pytest.mark.parametrize("earlier", ["tiny_run", "swell_run"])
def test_fine_tuning_starts_from_the_weights_and_extends_the_vocabulary(earlier, request):
    earlier = request.getfixturevalue(earlier)
    images = few_scenes().splits["val"]  # The swell must not have seen the held-out photos.
    rows = [f"{x.path}\tA crimson blob is near {y}\t" for x in images for y in x.captions]
    splits = ["train"] * 50 + ["val"] * 10
    write({"c.tsv": "\n".join(row + split for row, split in zip(rows, splits, strict=True))})
    still = ["train.epochs=1", "train.learning_rate=1e-9", "run_dir=r"]
    if (earlier / "swell").is_dir():
        still += ["model.swell.epochs=1", "model.swell.learning_rate=1e-9"]
    result = run_cli("train", *OWN, f"init_from={earlier}", *still)
    assert result.status == 0, result.err
    for part in ("", "swell") if (earlier / "swell").is_dir() else ("",):
        old, new = RunFolder(earlier / part), RunFolder(Path("r", part))
        known = len(old.vocabulary().words)
        assert new.vocabulary().words[:known] == old.vocabulary().words
        assert {"crimson", "blob"} <= set(new.vocabulary().words[known:])
        tuned = new.weights()
        for name, weights in old.weights().items():
            if not name.startswith("feature_input."):  # It is standardised afresh.
                torch.testing.assert_close(tuned[name][: len(weights)], weights)
    assert Captioner.load("r").caption(images[0].path)[0].text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=flat", "is model=phi_lstm"),
        ("model.width=9", "has another shape"),
        ("model.image_every_step=false", "has another shape"),
        ("encoder=resnet50", "Choose its encoder and weights"),
    ],
)
def test_fine_tuning_refuses_another_model_or_encoder(photos, tiny_run, override, message):
    result = run_cli("train", *OWN, f"init_from={tiny_run}", override)
    assert result.status == 2 and message in result.err and not Path("runs").exists()


def test_a_run_begun_from_a_model_that_is_no_longer_shipped_goes_on(photos, tiny_run):
    keys = [*OWN, "search.bp=2", "train.schedule=constant"]
    for name, epochs in (("r", 1), ("whole", 2)):
        tuning = [f"init_from={tiny_run}", f"train.epochs={epochs}", f"run_dir={name}"]
        assert run_cli("train", *keys, *tuning).status == 0
    folder = RunFolder(Path("r"))
    folder.write_config(folder.config() | {"init_from": "bundled"})
    assert run_cli("caption", photos[0], "--run", "r").status == 0
    result = run_cli("train", *keys, "init_from=bundled", "train.epochs=2", "run_dir=r")
    assert result.status == 0, result.err
    assert folder.config()["init_from"] == "bundled" and folder.record()["fine_tuning"] == {}
    assert folder.weights_checksums() == RunFolder(Path("whole")).weights_checksums()

    for command in (["train", *OWN, "init_from=bundled"], ["caption", photos[0], "--run=bundled"]):
        result = run_cli(*command)
        assert result.status == 2 and "no longer ships `bundled`. Use `everyday`" in result.err


@pytest.mark.parametrize("prefix", ["", "ACME photo: "])
def test_a_run_goes_on_when_its_shipped_parent_has_been_replaced(
    photos, tiny_run, monkeypatch, prefix
):
    assert run_cli("train", *QUICK, "run_dir=successor").status == 0
    recaption("\t", f"\t{prefix}")
    monkeypatch.setitem(SHIPPED, "everyday", tiny_run)
    keys = [*OWN, "search.bp=2", "train.schedule=constant", "init_from=everyday"]
    for name, epochs in (("r", 1), ("whole", 2)):
        assert run_cli("train", *keys, f"train.epochs={epochs}", f"run_dir={name}").status == 0

    monkeypatch.setitem(SHIPPED, "everyday", Path("successor").resolve())
    result = run_cli("train", *keys, "train.epochs=2", "run_dir=r")
    assert result.status == 0, result.err
    resumed, whole = RunFolder(Path("r")), RunFolder(Path("whole"))
    assert resumed.weights_checksums() == whole.weights_checksums()
    assert Captioner.load("r").caption(photos[0])[0].text.startswith(prefix)


def test_chunks_are_cached_until_a_caption_changes_and_damage_is_named(
    photos, empty_cache, monkeypatch
):
    run_cli("train", *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(BuiltinChunker, "chunk", None)
        assert run_cli("train", *QUICK, "run_dir=again").status == 0
    assert (
        Path("r/weights.safetensors").read_bytes() == Path("again/weights.safetensors").read_bytes()
    )
    for file in empty_cache.glob("chunks/*"):
        file.write_text("[[]]")
    result = run_cli("train", *QUICK, "run_dir=third")
    assert (
        result.status == 2 and f"{empty_cache / 'chunks'}" in result.err and "damaged" in result.err
    )
    recaption("\t", "\tLook: ")
    assert run_cli("train", *QUICK, "run_dir=third").status == 0


@pytest.mark.parametrize("failure", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_no_more_leaves_the_last_good_files_whole(
    photos, run, empty_cache, failure, monkeypatch
):
    run_cli("eval", run)
    before = contents(run)

    def fsync(_):
        raise OSError(failure, os.strerror(failure))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = run_cli("eval", run)
        assert "were not saved" in result.err and "CIDEr-D" in result.out
        result = run_cli("train", *QUICK)
        assert result.status == 2 and f"rows.bin: {os.strerror(failure)}" in result.err
        assert ("set PHICAP_CACHE" in result.err) == (failure == errno.ENOSPC)
    assert contents(run) == before
    assert run_cli("train", *QUICK).status == 0


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("config.yaml", "  width: 24\n", ""),
        ("config.yaml", "chunker:", "chunk:"),
        ("run.json", '"data": {', '"data": 1, "x": {'),
        ("vocabulary.json", "]", ""),
    ],
)
def test_a_damaged_run_is_named_by_its_file(run, name, old, new):
    (run / name).write_text((run / name).read_text().replace(old, new))
    for call in (["eval", run], ["train", f"init_from={run}"]):
        result = run_cli(*call)
        assert result.status == 2 and str(run / name) in result.err
