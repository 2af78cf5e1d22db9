import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY, patch

import numpy as np
import pytest
import torch
from PIL import Image

from phicap.errors import ImageError, PhicapError
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.pixels import Pixels
from phicap.inputs.source import EncoderSource, InputSetup
from phicap.utils.row_store import ENTRY
from tests.helpers import encoder_settings, few_scenes, make_config

pytestmark = pytest.mark.usefixtures("empty_cache")
IMAGES_PER_BATCH = 16


class Counting(Pixels):
    def __init__(self, stop_after=None):
        super().__init__(encoder_settings("pixels"), torch.device("cpu"))
        self.encoded, self.stop_after = 0, stop_after

    def encode(self, pixels):
        if self.encoded == self.stop_after:
            raise KeyboardInterrupt
        self.encoded += len(pixels)
        return super().encode(pixels)


@pytest.fixture
def paths():
    return [image.path for image in few_scenes().splits["train"][:40]]


def extract(paths, encoder=None):
    """Returns how many images had to be encoded, having checked every row."""
    encoder, direct = encoder or Counting(), Counting()
    direct.preprocessing = encoder.preprocessing
    features = FeatureStore(encoder).features(paths)
    assert isinstance(features.matrix, np.memmap)
    expected = direct.encode([direct.preprocess(path) for path in paths])[0]
    torch.testing.assert_close(features[range(len(paths))], expected)
    return encoder.encoded


def test_only_new_images_are_encoded(paths):
    assert extract(paths[:30]) == 30
    assert extract(paths[::-1]) == 10
    assert extract(paths) == 0


def test_a_stopped_extraction_picks_up_where_it_was(paths):
    with pytest.raises(KeyboardInterrupt):
        extract(paths, Counting(stop_after=IMAGES_PER_BATCH))
    assert extract(paths) == len(paths) - IMAGES_PER_BATCH


@pytest.mark.parametrize("name", ["keys.bin", "rows.f32"])
def test_a_torn_write_costs_one_row(paths, name):
    extract(paths[:20])
    file = FeatureStore(Counting()).folder / name
    os.truncate(file, file.stat().st_size - 3)
    assert extract(paths) == 21


def test_jobs_that_start_together_encode_each_image_once(paths, monkeypatch):
    # Jobs are processes. These threads race for torch's one flag, so it is put back afterwards.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(extract, [paths] * 3)) == len(paths)


def test_a_changed_image_or_preprocessing_is_encoded_again(paths):
    paths.append(Path("a.bmp"))
    for colour, count in (("red", len(paths)), ("blue", 1)):  # Of one size, and of one date.
        Image.new("RGB", (50, 50), colour).save("a.bmp")
        os.utime("a.bmp", (0, 0))
        assert extract(paths) == count
    encoder = Counting()
    encoder.preprocessing = encoder.preprocessing.model_copy(update={"size": 48})
    assert extract(paths, encoder) == len(paths)


def test_photos_that_have_moved_are_not_encoded_again(paths):
    extract(paths)
    assert extract([Path(shutil.copy(path, ".")) for path in paths]) == 0


def test_a_damaged_row_is_named_and_made_again(paths):
    extract(paths)
    file = FeatureStore(Counting()).folder / "rows.f32"
    with file.open("r+b") as rows:
        rows.write(b"\xff" * 8)
    with patch("phicap.utils.row_store.log") as log:
        assert (extract(paths), extract(paths)) == (1, 0)
    log.warning.assert_called_once_with(ANY, file, 1)


def test_an_unreadable_photo_costs_only_itself(paths):
    Path("bad.jpg").write_text("no picture")
    assert FeatureStore(Counting()).fill([Path("bad.jpg"), *paths]) == {Path("bad.jpg")}
    assert extract(paths) == 0
    with pytest.raises(ImageError, match=r"bad\.jpg"):
        extract([Path("bad.jpg")])


def test_missing_images_are_named_before_any_work(paths):
    with pytest.raises(PhicapError, match=r"1 of 41 image files are missing: gone\.jpg"):
        extract([*paths, Path("gone.jpg")], Counting(stop_after=0))


def extract_both(encoder, scenes):
    setup = InputSetup(make_config().data, encoder.identity, lambda: encoder)
    EncoderSource(setup, {"features", "patches"}, 4).extract(scenes, ["train"])


@pytest.mark.parametrize("cached", [0, 20])
def test_a_stopped_extraction_of_maps_keeps_the_features_that_came_with_them(cached):
    scenes = few_scenes()
    paths = [image.path for image in scenes.splits["train"]]
    extract(paths[:cached] or [scenes.splits["val"][0].path])
    with pytest.raises(KeyboardInterrupt):
        extract_both(Counting(stop_after=2 * IMAGES_PER_BATCH), scenes)
    extract_both(again := Counting(), scenes)
    assert again.encoded == len(paths) - 2 * IMAGES_PER_BATCH
    assert extract(paths) == 0
    stored = (FeatureStore(again).folder / "keys.bin").stat().st_size // ENTRY.itemsize
    assert stored == len(paths) + (not cached)
