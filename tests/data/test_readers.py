import json
from pathlib import Path

import pytest

from phicap.data.sources import load_captions
from phicap.data.split_lists import FLICKR8K_LISTS
from phicap.errors import PhicapError
from phicap.launch.overrides import compose_config
from phicap.pipelines.describe import describe
from phicap.text.tokens import tokenize
from tests.helpers import SHARED, make_config, needs_shared

TOKENS = "a.jpg#0\tA dog , running .\na.jpg#1\tA #1 dog\nb.jpg#0\tA cat .\nc.jpg#0\tA cow .\n"
EXPECTED = {"train": ["A dog , running .", "A #1 dog"], "val": ["A cat ."], "test": ["A cow ."]}


def read(*overrides):
    return load_captions(make_config(*overrides).data)


def texts(captions):
    return {split: captions.captions(split) for split in captions.splits}


def write_flickr8k(folder="data/flickr8k", tokens=TOKENS, saved=str):
    folder = Path(folder)
    folder.mkdir(parents=True)
    files = dict(zip(FLICKR8K_LISTS.values(), ["a.jpg\n", "b.jpg\n", "c.jpg\n"], strict=True))
    for name, text in {"Flickr8k.token.txt": tokens, **files}.items():
        (folder / name).write_bytes(saved(text).encode())
    return folder


def write_karpathy(*records):
    defaults = {"filename": "a.jpg", "split": "train", "sentences": [{"raw": "A dog."}]}
    Path("own.json").write_text(json.dumps({"images": [defaults | record for record in records]}))
    return "data=coco", "data.captions=own.json"


@pytest.mark.parametrize("folder", ["data/flickr8k", "data/flickr8k/Flickr8k_text"])
def test_flickr8k_as_its_archives_unpack(folder):
    write_flickr8k(folder)
    Path("data/flickr8k/Flicker8k_Dataset").mkdir()
    captions = read("data=flickr8k")
    assert texts(captions) == EXPECTED
    assert captions.splits["val"][0].path == Path("data/flickr8k/Flicker8k_Dataset/b.jpg")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\t\n"),
        lambda text: text.replace("\t", "    "),
        lambda text: text.rstrip(),
    ],
)
def test_flickr8k_as_editors_save_it(saved):
    write_flickr8k(saved=saved)
    assert texts(read("data=flickr8k")) == EXPECTED


def test_what_is_left_out_is_reported():
    write_flickr8k(tokens=TOKENS.replace("A cat .", " . ") + "stray.jpg#0\tA bird\n")
    assert read("data=flickr8k").problems == [
        "Images in no split, which are left out (1): stray.jpg",
        "Images with an empty caption, which is left out (1): b.jpg",
        "Images without a caption, which are left out (1): b.jpg",
    ]


def test_fields_may_be_quoted():
    write_flickr8k(tokens='"a.jpg#0"\t"A dog"\n')
    assert list(map(tokenize, read("data=flickr8k").captions("train"))) == [["a", "dog"]]


@pytest.mark.parametrize("line", ["A title", "a.jpg#2\tA dog\tA remark", "A dog\ta.jpg#2"])
def test_a_bad_line_is_named(line):
    write_flickr8k(tokens=TOKENS + line)
    with pytest.raises(PhicapError, match=r"Flickr8k.token.txt, line 5: expected two columns"):
        read("data=flickr8k")


def test_text_in_another_encoding_is_named():
    (write_flickr8k() / "Flickr8k.token.txt").write_bytes(b"a.jpg#0\tA\na.jpg#1\tcaf\xe9\n")
    with pytest.raises(PhicapError, match="line 2: not UTF-8"):
        read("data=flickr8k")


def test_karpathy_trains_on_restval_and_keeps_coco_ids():
    record = {"split": "restval", "filepath": "val2014", "cocoid": 7}
    (image,) = read(*write_karpathy(record)).splits["train"]
    assert (image.image_id, image.path) == (7, Path("data/coco/val2014/a.jpg"))
    assert read(*write_karpathy({})).splits["train"][0].image_id == "a.jpg"


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{}, {"split": "test"}], "more than once: a.jpg"),
        ([{"split": "holdout"}], r"image 1 \(a.jpg\): unknown split 'holdout'"),
        ([{}, {"sentences": [{"tokens": ["a"]}]}], r"image 2, sentences\.0\.raw"),
        ([{"filename": None}], "image 1, filename"),
    ],
)
def test_bad_karpathy_records_are_named(records, message):
    with pytest.raises(PhicapError, match=message):
        read(*write_karpathy(*records))


def test_a_data_root_without_a_data_set_does_not_train_on_scenes():
    with pytest.raises(PhicapError, match="name it: data=flickr8k"):
        read(f"data.root={write_flickr8k()}")


@needs_shared
def test_the_real_flickr8k():
    config = compose_config(["data=flickr8k", f"data.root={SHARED / 'flickr8k'}"])
    report = describe(config, open_photos=False)
    assert report["splits"] == {
        "train": {"images": 6000, "captions": 30000},
        "val": {"images": 1000, "captions": 5000},
        "test": {"images": 1000, "captions": 5000},
    }
    assert report["vocabulary"] == 2549
    paper = config | {"text": config["text"] | {"tokenizer": "alphanumeric"}}
    assert describe(paper, open_photos=False)["vocabulary"] == 2535
    assert [problem.partition(" (")[0] for problem in report["problems"]] == [
        "Images in no split, which are left out",
        "Images with a repeated caption, which is kept",
        "Captions repeated across images, which are kept",
    ]


@needs_shared
@pytest.mark.parametrize(
    ("name", "sizes"), [("flickr8k", [15, 14, 10]), ("flickr30k", [1, 0, 0]), ("coco", [1, 0, 1])]
)
def test_real_karpathy_files(name, sizes):
    captions = read(f"data={name}", f"data.root={SHARED / 'samples/karpathy'}")
    assert [len(images) for images in captions.splits.values()] == sizes
