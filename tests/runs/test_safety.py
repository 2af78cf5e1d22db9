"""No command spoils a finished run, or stores another input's scores as the run's own."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from phicap.runs.folder import RunFolder
from tests.data.own import read, write
from tests.helpers import TINY, contents, few_scenes, run_cli, weights
from tests.processes import Process, signalled

TRAIN = ["train", "data=custom", "data.root=own", "encoder=pixels", "model=flat", "run_dir=r"]
TRAIN += ["model.width=8", "train.epochs=1", "data.test_share=0.3"]
GIVEN, LONGER = [*TRAIN, "data.features=f.npz"], "train.epochs=2"


@pytest.fixture
def photos():
    images = few_scenes().splits["train"][:40]
    write({"c.tsv": "".join(f"{x.name}\t{x.captions[0]}\n" for x in images)})
    return [Path(shutil.copy(image.path, "own")) for image in images]


def save_features(photos, name, seed):
    features = np.random.default_rng(seed).normal(size=(len(photos), 336))
    np.savez(name, names=[photo.name for photo in photos], features=features)


def as_an_earlier_release_left_it(**entries):
    record = RunFolder(Path("r")).record() | entries | {"format_version": 1}
    del record["inputs"]
    Path("r/run.json").write_text(json.dumps(record))
    Path("r/trained_on.json").unlink()


def assert_usable(photo):
    assert run_cli("eval", "r").status == run_cli("caption", photo, "--run", "r").status == 0
    assert run_cli(*TRAIN, "init_from=r", "run_dir=tuned").status == 0


def zero_a_block(path):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:-4096] + bytes(2048) + content[-2048:])


@pytest.mark.parametrize("fault", ["truncated", "zeroed", "mended photo"])
def test_a_refused_extension_changes_nothing(photos, fault):
    photo = read().splits["train"][0].path
    whole = photo.read_bytes()
    if fault == "mended photo":
        photo.write_text("no picture")
    run_cli(*TRAIN)
    photo.write_bytes(whole)
    checkpoint = Path("r/resume/model.safetensors")
    if fault != "mended photo":
        zero_a_block(checkpoint) if fault == "zeroed" else checkpoint.write_bytes(b"cut")
    before = {x: y for x, y in contents("r").items() if not x.endswith("lock")}
    assert run_cli(*TRAIN, LONGER).status == 2
    assert before.items() <= contents("r").items() and "done already" in run_cli(*TRAIN).err
    assert_usable(photo)


def test_a_killed_extension_leaves_the_finished_model_and_goes_on(photos):
    run_cli(*TRAIN)
    finished, longest = weights("r"), [*TRAIN, "train.epochs=4"]
    assert Process(signalled, longest, 8, signal.SIGKILL).wait() == -signal.SIGKILL
    assert weights("r") == finished and RunFolder(Path("r")).config()["train"]["epochs"] == 1
    assert_usable(photos[0])
    assert "epochs: 4 there, 2 now" in run_cli(*TRAIN, LONGER).err
    assert "Resuming" in run_cli(*longest).err and "done already" in run_cli(*longest).err


def test_a_run_that_an_earlier_release_marked_unfinished_opens_again(photos):
    run_cli(*TRAIN)
    as_an_earlier_release_left_it(finished=False)
    assert_usable(photos[0])
    shutil.rmtree("r/resume")
    assert "init_from" in run_cli(*TRAIN, LONGER).err and run_cli("eval", "r").status == 0


@pytest.mark.parametrize("finished", [False, True])
def test_self_critical_training_that_diverges_is_explained_and_costs_only_itself(photos, finished):
    if finished:
        run_cli(*TRAIN)
    critical = [*TRAIN, "self_critical.epochs=2", "self_critical.batch_size=8"]
    result = run_cli(*critical, "self_critical.learning_rate=1e9")
    assert result.status == 2 and "Lower self_critical.learning_rate" in result.err
    assert (run_cli("eval", "r").status == 0) == finished
    result = run_cli(*critical)
    assert result.status == 0 and "Resuming the model stage" in result.err


@pytest.mark.parametrize("earlier", [False, True])
def test_other_features_neither_replace_the_results_nor_resume_the_run(photos, earlier):
    save_features(photos, "f.npz", 0)
    save_features(photos, "noise.npz", 1)
    run_cli(*GIVEN)
    if earlier:
        as_an_earlier_release_left_it()
    assert "not the features" in run_cli("eval", "r", "data.features=noise.npz").err
    assert not Path("r/metrics-test.json").exists()
    shutil.copy("f.npz", "moved.npz")
    assert "Wrote captions-test.json" in run_cli("eval", "r", "data.features=moved.npz").err
    own = contents("r")["r/metrics-test.json"]
    save_features(photos, "f.npz", 2)
    assert "features that the run's test split had" in run_cli("eval", "r").err
    assert contents("r")["r/metrics-test.json"] == own
    assert len(list(Path("r").glob("metrics-test-data=*.json"))) == 2
    result = run_cli(*GIVEN, LONGER)
    assert result.status == 2 and "has changed" in result.err


def test_other_photos_do_not_replace_the_results_and_copies_of_training_photos_are_named(photos):
    run_cli(*TRAIN)
    assert "trained on" not in run_cli("eval", "r").err
    own, splits = contents("r")["r/metrics-test.json"], read(test_share=0.3).splits
    # The copy has the first name, so both go to the test split.
    copy = splits["test"][0].path
    shutil.copy(splits["train"][-1].path, copy)
    errors = run_cli("eval", "r").err
    assert "are not the images" in errors and contents("r")["r/metrics-test.json"] == own
    assert f"2 of the {len(splits['test']) + 1} test images were trained on" in errors


def test_names_that_move_training_images_into_the_test_split_are_found_out(photos):
    run_cli(*TRAIN)
    trained = {image.path for image in read(test_share=0.3).splits["train"]}
    Path("own/c.tsv").write_text(Path("own/c.tsv").read_text().replace(".png", ""))
    test = [image.path for image in read(test_share=0.3).splits["test"]]
    errors = run_cli("eval", "r").err
    assert (
        f"{len(trained.intersection(test))} of the {len(test)} test images were trained" in errors
    )
    assert not Path("r/metrics-test.json").exists()


def test_a_zeroed_block_in_the_weights_is_refused(run):
    zero_a_block(run / "weights.safetensors")
    result = run_cli("eval", run)
    assert result.status == 2 and "does not match its checksum" in result.err


def test_javas_absence_is_said_before_the_first_epoch(photos):
    errors = run_cli(*TRAIN).err
    assert errors.index("no `java`") < errors.index("epoch 1/")


def test_scenes_that_were_compressed_otherwise_are_still_the_runs_own():
    keys = ["train", *TINY, "data.root=drawn", "train.schedule=constant", "run_dir=r"]
    assert run_cli(*keys, "train.epochs=1").status == 0
    for path in list(Path("drawn").rglob("*.png")):
        Image.open(path).copy().save(path, compress_level=0)
    assert "Resuming" in run_cli(*keys, "train.epochs=2").err
    for path in list(Path("drawn").rglob("*.png")):
        Image.open(path).copy().save(path, compress_level=1)
    assert "Wrote captions-test.json" in run_cli("eval", "r").err
