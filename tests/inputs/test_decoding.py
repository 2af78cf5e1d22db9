"""Reduced JPEGs, and the workers that decode them."""

import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from phicap import Captioner
from phicap.data.images import open_image, open_reduced
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.workers import in_workers
from tests.helpers import TINY, encoder_settings, few_scenes, run_cli

BOTH = (True, False)


def large(name, size=(1601, 1203), orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    open_image(few_scenes().splits["train"][0].path).resize(size).save(name, exif=exif, quality=95)
    return Path(name)


def encoder(reduce):
    settings = encoder_settings("pixels", reduce_jpegs=reduce)
    return load_encoder(settings, torch.device("cpu"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_is_the_upright_picture_and_tells_its_full_size(orientation):
    whole = open_image(large("a.jpg", orientation=orientation))
    reduced, size = open_reduced("a.jpg", 150)
    assert size == whole.size and sorted(reduced.size) == [151, 201]
    assert abs(np.array(reduced, float) - np.array(whole.reduce(8))).mean() < 2


def test_only_large_jpeg_files_are_reduced():
    with Image.open(large("a.jpg")) as given:
        for source in (large("b.png"), large("c.jpg", (2000, 287)), given):
            assert torch.equal(*(encoder(x).preprocess(source) for x in BOTH))
        assert given.size == (1601, 1203)


def test_the_cache_keeps_reduced_and_exact_features_apart():
    photo = large("a.jpg", (1600, 1200))
    reduced, exact = (FeatureStore(encoder(x)).features([photo]) for x in BOTH)
    plain = encoder(False).encode([encoder(False).pixels(open_image("a.jpg"))])[0]
    assert torch.equal(exact[[0]], plain)
    assert 0 < (reduced[[0]] - plain).norm() < 0.05 * plain.norm()


def test_bfloat16_is_close_and_has_its_own_cache_and_results():
    photo, cpu = [large("a.jpg")], torch.device("cpu")
    exact, lossy = (
        FeatureStore(load_encoder(encoder_settings("pixels", precision=x), cpu)).features(photo)[
            [0]
        ]
        for x in ("float32", "bfloat16")
    )
    assert 0 < (exact - lossy).norm() < 0.02 * exact.norm()
    train = ["train", *TINY, "model=flat", "run_dir=r", "encoder.precision=bfloat16"]
    assert run_cli(*train).status == run_cli("eval", "r", "encoder.precision=float32").status == 0
    assert [x.name for x in Path("r").glob("metrics-test*")] == [
        "metrics-test-precision=float32.json"
    ]


def test_a_swell_runs_boxes_are_in_the_whole_photos_pixels(swell_run):
    (caption,) = Captioner.load(swell_run).caption(large("a.jpg", orientation=6))
    assert caption.size == (1203, 1601)


def test_a_run_from_before_the_key_decodes_whole_and_is_still_done():
    train = ["train", *TINY, "model=flat", "run_dir=r"]
    assert run_cli(*train).status == 0
    assert "reduce_jpegs: True there" in run_cli(*train, "encoder.reduce_jpegs=false").err
    new, switched = (
        Captioner.load("r", {"encoder.reduce_jpegs": x}).caption(large("a.jpg")) for x in BOTH
    )
    config = yaml.safe_load(Path("r/config.yaml").read_text())
    del config["encoder"]["reduce_jpegs"], config["encoder"]["precision"]
    Path("r/config.yaml").write_text(yaml.safe_dump(config))
    assert Captioner.load("r").caption("a.jpg") == switched != new
    assert "done already" in run_cli(*train).err
    assert run_cli("eval", "r", "encoder.reduce_jpegs=true").status == 0
    assert [x.name for x in Path("r").glob("metrics-test*")] == [
        "metrics-test-reduce_jpegs=True.json"
    ]


@pytest.mark.parametrize("ahead", [False, True])
def test_workers_keep_the_order_and_go_one_batch_ahead_at_most(ahead):
    begun = [threading.Event() for _ in range(4)]
    results = in_workers(lambda x: begun[x].set() or -x, [[0, 1], [2], [3], []], ahead)
    assert next(results) == [0, -1]
    assert begun[2].wait(10 * ahead) == ahead and not begun[3].is_set()
    assert list(results) == [[-2], [-3], []]
