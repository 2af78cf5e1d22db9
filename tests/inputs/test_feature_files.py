from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from phicap.data.captions import CaptionedImage, CaptionSet, in_one_table
from phicap.errors import PhicapError
from phicap.inputs.feature_files import open_features
from tests.data.own import write

MATRIX = np.array([[1, 2, 3], [4, 5, 6]], np.float16)
GOOD = {"names": ["a.jpg", "b.jpg"], "features": MATRIX}


def read(path, names=("b.jpg", "a.jpg"), imgids=(1, 0)):
    images = [
        CaptionedImage(name, Path(name), ("A dog",), coco_id=70 + at, imgid=imgid)
        for at, (name, imgid) in enumerate(zip(names, imgids, strict=True))
    ]
    captions = CaptionSet(Path("captions.json"), in_one_table({"train": images}), [])
    matrix, rows = open_features(Path(path), captions).table(images)
    return matrix[rows].tolist()


def save_folder(vectors):
    for name, vector in vectors.items():
        Path("npy", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path("npy", f"{name}.npy"), vector)
    return "npy"


@pytest.mark.parametrize(
    "names",
    [["a.jpg", "b.jpg"], [b"a.jpg", b"b.jpg"], ["photos/a.jpg", "C:\\photos\\b.jpg"], ["a", "b"]],
)
def test_rows_are_found_by_file_name(names):
    np.savez("f.npz", **GOOD | {"names": names})
    assert read("f.npz") == MATRIX[::-1].tolist()


def test_namesakes_are_told_apart_by_their_folders_or_refused():
    names = ["test/1.jpg", "train/1.jpg"]
    np.savez("f.npz", names=["/x/train/1.jpg", "/x/test/1.jpg"], features=MATRIX)
    assert read("f.npz", names) == MATRIX[::-1].tolist()
    np.savez("f.npz", names=["1.jpg", "2.jpg"], features=MATRIX)
    with pytest.raises(PhicapError, match="no features for 2 of 2"):
        read("f.npz", names)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (GOOD | {"features": np.ones(2)}, "one row an image"),
        (GOOD | {"features": [[1, 2], [np.nan, 4]]}, r"NaN or infinite features for b\.jpg"),
        (GOOD | {"features": [[1e300, 2], [3, 4]]}, r"NaN or infinite features for a\.jpg"),
        (GOOD | {"names": ["a.jpg", "c.jpg"]}, r"no features for 1 of 2 images: b\.jpg"),
        (GOOD | {"names": ["a.jpg", "a.jpg"]}, r"two rows for a\.jpg"),
        (GOOD | {"names": ["a.jpg"]}, "must be 2 strings"),
        (GOOD | {"names": np.array(GOOD["names"], object)}, "LIST_OF_STRINGS"),
        ({"feats": MATRIX}, "holds the arrays feats"),
    ],
)
def test_an_unusable_npz_is_refused_by_name(arrays, message):
    np.savez("f.npz", **arrays)
    with pytest.raises(PhicapError, match=message):
        read("f.npz")


@pytest.mark.parametrize("names", [("a", "b"), ("a.jpg", "b.jpg"), ("x/a", "y/b"), ("71", "70")])
def test_a_folder_of_vectors(names):
    assert read(save_folder({names[0]: MATRIX[0], names[1]: MATRIX[1:]})) == MATRIX[::-1].tolist()


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ({"a": np.ones(2)}, r"a\.npy is 2 wide, but the others are 3"),
        ({"a": np.ones((3, 3))}, r"a\.npy must be one vector"),
        ({"a": np.full(3, np.nan)}, r"NaN or infinite features for a\.jpg"),
        ({"a": np.array([{}, {}, {}])}, r"a\.npy is no usable"),
        ({}, r"no features for 1 of 2 images: a\.jpg"),
    ],
)
def test_an_unusable_vector_is_refused_by_name(vectors, message):
    with pytest.raises(PhicapError, match=message):
        read(save_folder({"b": MATRIX[1]} | vectors))


def save_version_7_3(name, variables):
    with h5py.File(name, "w", userblock_size=512) as file:
        file["feats"] = variables["feats"].T


@pytest.mark.parametrize("save", [scipy.io.savemat, save_version_7_3])
def test_karpathys_columns_are_imgids(save):
    save("vgg_feats.mat", {"feats": MATRIX.T.astype(np.float32)})
    assert read("vgg_feats.mat") == MATRIX[::-1].tolist()
    with pytest.raises(
        PhicapError, match=r"has 2 columns of 3 numbers, but a\.jpg has the imgid 2"
    ):
        read("vgg_feats.mat", imgids=(0, 2))
    with pytest.raises(PhicapError, match=r"put it beside the features as dataset\.json"):
        read("vgg_feats.mat", imgids=(None, None))
    images = [{"filename": x, "imgid": y, "sentences": []} for x, y in (("a.jpg", 1), ("b.jpg", 0))]
    write({"dataset.json": {"images": images}}, ".")
    assert read("vgg_feats.mat", imgids=(None, None)) == MATRIX.tolist()


def test_an_unusable_mat_is_named():
    scipy.io.savemat("other.mat", {"x": 1})
    Path("text.mat").write_text("hello")
    for name, message in (("other", "holds no `feats`"), ("text", "Cannot"), ("gone", "No such")):
        with pytest.raises(PhicapError, match=message):
            read(f"{name}.mat")
