from pathlib import Path

import numpy as np
import pytest
import torch

from phicap.errors import PhicapError
from phicap.vision.features import FeatureFile, Features
from phicap.vision.identity import EncoderIdentity, Preprocessing

ENCODER = EncoderIdentity(name="toy", checksum=None, width=2, preprocessing=Preprocessing())
GOOD = {"names": ["a.jpg", "b.jpg"], "features": np.array([[1, 2], [3, 4]], np.float16)}


def read(**arrays):
    np.savez("f.npz", **arrays)
    return FeatureFile(Path("f.npz"), ENCODER).features(["b.jpg", "a.jpg"])[[0, 1]]


@pytest.mark.parametrize(
    "names", [["a.jpg", "b.jpg"], [b"a.jpg", b"b.jpg"], ["photos/a.jpg", "C:\\photos\\b.jpg"]]
)
def test_rows_are_found_by_file_name(names):
    assert read(**GOOD | {"names": names}).tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (GOOD | {"features": np.ones((2, 3))}, "3 wide, but toy makes 2"),
        (GOOD | {"features": np.ones(2)}, "one row an image"),
        (GOOD | {"features": [[1, 2], [np.nan, 4]]}, r"NaN or infinite features for b\.jpg"),
        (GOOD | {"names": ["a.jpg", "c.jpg"]}, r"no features for 1 of 2 images: b\.jpg"),
        (GOOD | {"names": ["a.jpg", "a.jpg"]}, r"two rows for a\.jpg"),
        (GOOD | {"names": ["a.jpg"]}, "must be 2 strings"),
        (GOOD | {"names": np.array(GOOD["names"], object)}, "LIST_OF_STRINGS"),
        ({"feats": GOOD["features"]}, r"holds the arrays \['feats'\]"),
    ],
)
def test_an_unusable_file_is_refused_by_name(arrays, message):
    with pytest.raises(PhicapError, match=message):
        read(**arrays)


def test_shuffling_gives_every_image_anothers_features():
    rows = Features(np.eye(50), np.arange(50)).shuffled(0).rows
    assert sorted(rows) == list(range(50)) and not (rows == np.arange(50)).any()


def test_mean_and_deviation_are_of_the_splits_own_rows():
    matrix = np.random.default_rng(0).normal(100, 3, (3000, 4)).astype(np.float32)
    mean, std = Features(matrix, np.arange(500, 3000)).mean_and_std()
    expected = torch.std_mean(torch.from_numpy(matrix[500:]), dim=0, correction=0)
    torch.testing.assert_close((std, mean), expected)
