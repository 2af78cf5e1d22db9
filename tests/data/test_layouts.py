"""Where caption files and photos lie, and what gives the splits."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.data.names import match_names
from phicap.data.splits import split_by_name
from phicap.errors import PhicapError
from tests.data.own import coco, places, read, table, write

JSONL = json.dumps({"file_name": "1.jpg", "text": "A dog"})
THREE = {"train": ["train/1.jpg"], "val": ["val/1.jpg"], "test": ["test/1.jpg"]}
IN_FOLDERS = dict.fromkeys(["train/1.jpg", "val/1.jpg", "test/1.jpg"])
ABC = {"train": ["img/a.jpg"], "val": ["img/b.jpg"], "test": ["img/c.jpg"]}
IN_ONE = dict.fromkeys(["img/a.jpg", "img/b.jpg", "img/c.jpg"])
MANY = [f"{number}.jpg" for number in range(200)]


@pytest.mark.parametrize(
    "files",
    [
        {f"{split}/metadata.jsonl": JSONL for split in THREE},
        {f"{split}/1.txt": "A dog" for split in THREE},
        {f"{split}/_annotations.coco.json": coco("1.jpg") for split in THREE},
        {f"{split}.csv": table("1.jpg") for split in THREE},
        {"captions.csv": table("train/1.jpg", "val\\1.jpg", "./test/1.jpg")},
        {"train/metadata.csv": table("1.jpg"), "val/metadata.csv": table("1.jpg")},
    ],
)
def test_split_folders_whose_photos_share_names(files):
    write(files | IN_FOLDERS | {"README.txt": "a.jpg,b", "runs/0/run.json": "{}"})
    captions = read()
    assert places(captions) == THREE
    assert len({image.name for image in captions.images}) == 3
    assert len({image.image_id for image in captions.images}) == 3


@pytest.mark.parametrize(
    "files",
    [
        {"c.csv": "image,caption,Split\na.jpg,A,TRAIN\nb.jpg,B,dev\nc.jpg,C,test\nc.jpg,D,\n"},
        {"c.csv": "a.jpg,A,train\nb.jpg,B,val\nc.jpg,C,test\n"},
        {"x_train.csv": table("a.jpg"), "x_valid.csv": table("b.jpg"), "x_test.csv": "id\nc\n"},
        {
            "c.csv": table("c.jpg", "b.jpg", "a.jpg"),
            "train.txt": "a",
            "val.txt": "b",
            "test.txt": "c",
        },
    ],
)
def test_splits_by_a_column_a_file_name_or_lists(files):
    write(files | IN_ONE)
    assert places(read()) == ABC


def test_a_training_file_that_is_named_brings_its_siblings():
    write({f"{x}.csv": table(Path(y[0]).name) for x, y in ABC.items()} | IN_ONE)
    write({"all.csv": table("a.jpg")})
    with pytest.raises(PhicapError, match=r"several sets of captions: all\.csv"):
        read()
    assert places(read(captions="train.csv")) == ABC


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": table("a.jpg"), "test.csv": table("a.jpg")},
        {"c.csv": table("a.jpg"), "train.txt": "a.jpg", "test.txt": "a.jpg"},
        {"train/a.jpg": "same", "test/a.jpg": "same", "train/a.txt": "A", "test/a.txt": "B"},
    ],
)
def test_an_image_in_two_splits_is_refused(files):
    write(files)
    with pytest.raises(PhicapError, match=r"more than once: \S*a\.jpg"):
        read()


def test_a_splits_file_that_cannot_be_read_is_not_passed_over():
    write({"train.csv": table("a.jpg"), "val.csv": "Bild,Satz\nb.jpg,Hund\n"})
    with pytest.raises(PhicapError, match=r"val\.csv, line 1"):
        read()


def test_adding_or_reordering_images_moves_none():
    write({"train.csv": table(*MANY[:120])})
    before = places(read())
    write({"train.csv": table(*MANY[::-1])})
    after = places(read())
    assert all(set(before[split]) < set(after[split]) for split in before)
    assert [len(names) for names in after.values()] == pytest.approx([160, 20, 20], abs=10)


def test_the_split_by_name_is_the_same_in_every_release():
    held_out = {name: split_by_name(name, 0.1, 0.1) for name in MANY[:20]}
    assert {name: split for name, split in held_out.items() if split != "train"} == {
        "13.jpg": "val",
        "15.jpg": "val",
    }


def test_validation_images_come_from_training_where_only_a_test_split_is_given():
    write({"train.csv": table(*MANY), "test.csv": table("x.jpg")})
    found = places(read())
    assert found["test"] == ["x.jpg"] and 10 < len(found["val"]) < 30
    with pytest.raises(PhicapError, match=r"none fell there: raise data\.val_share"):
        read(val_share=0).require("val")


@pytest.mark.parametrize(
    "written", ["img/a.jpg", "a.jpg", "A.JPG", "a", "C:\\me\\img\\a.jpg", "/content/drive/a.jpg"]
)
def test_a_photo_is_found_by_its_name_as_written(written):
    write({"c.csv": table(written)} | IN_ONE)
    captions = read()
    assert [image.path for image in captions.images] == [Path("own/img/a.jpg")]
    assert captions.problems == [
        "Photos that no caption names, which are left out (2): img/b.jpg, img/c.jpg"
    ]


def test_a_name_that_may_mean_two_photos_is_refused():
    write({"c.csv": table("a.jpg"), "large/a.jpg": None, "thumbnails/a.jpg": None})
    with pytest.raises(PhicapError, match=r"a\.jpg may be own/large/a\.jpg or thumbnails/a\.jpg"):
        read()
    assert read(images="large").images[0].path == Path("own/large/a.jpg")


def test_a_missing_photo_never_gets_its_namesake_and_can_be_skipped():
    write({"train/metadata.jsonl": JSONL, "val/metadata.csv": table("2.jpg"), "test/1.jpg": None})
    assert places(read())["train"] == ["train/1.jpg"]
    assert places(read(skip_missing=True)) == {"train": [], "val": [], "test": ["test/1.jpg"]}


NAME = st.from_regex(r"([aA]/|b/){0,2}(0?1|[xX])(\.jpg|\.png)?", fullmatch=True)


@given(st.lists(NAME, unique=True), st.lists(NAME, unique=True))
def test_no_file_goes_to_two_names_and_an_exact_name_gets_its_own(wanted, present):
    found = match_names(wanted, present)
    given_out = [place for options in found for place in options]
    assert len(given_out) == len(set(given_out))
    for name, options in zip(wanted, found, strict=True):
        assert name not in present or options == [present.index(name)]


KAGGLE_30K = "image_name| comment_number| comment\na.jpg| 0| A dog\n"
KARPATHY = {"images": [{"filename": "a.jpg", "split": "train", "sentences": [{"raw": "A"}]}]}


@pytest.mark.parametrize(
    ("name", "files", "photo", "comparable"),
    [
        ("flickr8k", {"captions.txt": table("a.jpg")}, "Images/a.jpg", False),
        ("flickr8k", {"Flickr8k.token.txt": "a.jpg#0\tA"}, "Flicker8k_Dataset/a.jpg", False),
        (
            "flickr8k",
            {"Flickr8k.token.txt": "a.jpg#0\tA", "x/dataset.json": KARPATHY},
            "a.jpg",
            True,
        ),
        ("flickr30k", {"results_20130124.token": "a.jpg#0\tA"}, "flickr30k-images/a.jpg", False),
        (
            "flickr30k",
            {"f/results.csv": KAGGLE_30K, "f/f/f/a.jpg": "own/f/f/a.jpg"},
            "f/f/a.jpg",
            False,
        ),
        (
            "flickr30k",
            {"flickr_annotations_30k.csv": 'raw,split,filename,img_id\n"[""A""]",train,a.jpg,0'},
            "flickr30k-images/a.jpg",
            True,
        ),
        ("coco", {"annotations/captions_val2017.json": coco("a.jpg")}, "val2017/a.jpg", False),
    ],
)
def test_benchmarks_as_they_are_downloaded(name, files, photo, comparable):
    write(files | {photo: None})
    captions = read(name=name)
    assert [image.path for image in captions.images] == [Path("own", photo)]
    assert captions.comparable == comparable


@pytest.mark.parametrize("name", ["coco", "custom"])
def test_cocos_own_files_keep_their_ids_and_a_test_set_without_references(name):
    write(
        {
            "annotations/captions_train2017.json": coco("a.jpg"),
            "annotations/captions_val2017.json": coco("b.jpg", first_id=2),
            "annotations/image_info_test2017.json": coco("c.jpg", first_id=3, captioned=False),
            "annotations/instances_val2017.json": "never read",
            **dict.fromkeys(["train2017/a.jpg", "val2017/b.jpg", "test2017/c.jpg"]),
        }
    )
    captions = read(name=name)
    assert [(x.image_id, x.path.parent.name, len(x.captions)) for x in captions.images] == [
        (1, "train2017", 1),
        (2, "val2017", 1),
        (3, "test2017", 0),
    ]
