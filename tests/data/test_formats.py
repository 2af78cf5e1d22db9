"""Every format gives the same captions, however it was saved."""

import csv
import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.data.formats import read_listing
from phicap.data.readers.columns import ColumnNames
from phicap.data.references import References
from phicap.errors import PhicapError
from phicap.text.tokens import tokenize
from tests.data.own import read, texts, write
from tests.helpers import SHARED, needs_shared

ROWS = [
    ("a.jpg", 'A dog, with a "toy"; wet | muddy.'),
    ("a.jpg", "None"),
    ("café (1).JPG", "007"),
    ("café (1).JPG", "Größe of Player #7 in 下載"),
]
EXPECTED = {"a.jpg": [ROWS[0][1], "None"], "café (1).JPG": ["007", ROWS[3][1]]}


def as_table(header=("image", "caption"), rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def lines(template):
    return "".join(template.format(*row, n=n) + "\n" for n, row in enumerate(ROWS))


def as_json(content):
    return json.dumps(content, indent=1, ensure_ascii=False)


RECORDS = [{"file_name": name, "text": text} for name, text in ROWS]
SENTENCES = {name: [{"raw": text} for text in its] for name, its in EXPECTED.items()}
FORMATS = {
    "csv": {"c.csv": as_table()},
    "tsv": {"c.tsv": as_table(delimiter="\t")},
    "unquoted tsv": {"c.tsv": "image\tcaption\n" + lines("{}\t{}")},
    "no header": {"c.tsv": lines("{}\t{}")},
    "tokens": {"c.token": lines("{0}#{n}\t{1}")},
    "kaggle 8k": {"captions.txt": as_table()},
    "kaggle 30k": {
        "results.csv": as_table(
            ["image_name", " comment_number", " comment"],
            [(name, f" {n}", f" {text}") for n, (name, text) in enumerate(ROWS)],
            delimiter="|",
        )
    },
    "jsonl": {"metadata.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS)},
    "records": {"c.json": as_json(RECORDS)},
    "mapping": {"c.json": as_json(EXPECTED)},
    "karpathy": {
        "c.json": as_json(
            {"images": [{"filename": x, "sentences": y} for x, y in SENTENCES.items()]}
        )
    },
    "coco": {
        "c.json": as_json(
            {
                "images": [{"id": len(name), "file_name": name} for name in EXPECTED],
                "annotations": [{"image_id": len(name), "caption": text} for name, text in ROWS],
            }
        )
    },
    "sidecars": {"a.txt": "\n".join(EXPECTED["a.jpg"]), "café (1).JPG.txt": f"007\n{ROWS[3][1]}\n"},
}
EDITORS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "no last line end": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
TABLES = {
    "semicolons": as_table(delimiter=";"),
    "all quoted": as_table(quoting=csv.QUOTE_ALL),
    "letter case and spaces": as_table([" File Name ", "TEXT"]),
    "column order": as_table(["Caption", "Image"], [row[::-1] for row in ROWS]),
    "index": as_table(["", "image", "caption"], [(n, *row) for n, row in enumerate(ROWS)]),
    "index without header": as_table(None, [(n, *row) for n, row in enumerate(ROWS)]),
    "an id too": as_table(["id", "caption", "file_name"], [(1, y, x) for x, y in ROWS]),
    "notes": as_table(["image", "caption", "comment"], [(*row, "ok") for row in ROWS]),
    "title": "Image captions, 2024;\nsep=,\n,\n" + as_table(),
    "bare separators": as_table().replace("\n", ",\n,,\n"),
    "two files joined": as_table(rows=ROWS[:1]) + as_table(rows=ROWS[1:]),
    "a column a caption": as_table(
        ["image", "caption_1", "Caption 2", "caption3"], [(x, *y, "") for x, y in EXPECTED.items()]
    ),
    "python lists": as_table(rows=[(name, repr(its)) for name, its in EXPECTED.items()]),
    "json lists": as_table(rows=[(name, json.dumps(its)) for name, its in EXPECTED.items()]),
    "kaggle's joined cells": as_table(
        ["Comment", "Comment Number", "Image Name"], [("", f" 4   {y}", x) for x, y in ROWS]
    ),
    "tokens with a header": "image\tcaption\n" + lines("{0}#{n}\t{1}"),
    "tokens with a title": "Export #3\n" + lines("{0}#{n}\t{1}"),
    "accents as on a mac": as_table().replace("é", "e\u0301"),
}


@pytest.mark.parametrize("saved", EDITORS.values(), ids=EDITORS)
@pytest.mark.parametrize("files", FORMATS.values(), ids=FORMATS)
def test_every_format_as_editors_save_it(files, saved):
    write({name: saved(text) for name, text in files.items()} | dict.fromkeys(EXPECTED))
    captions = read()
    assert texts(captions) == EXPECTED and captions.problems == []
    assert all(image.path.is_file() for image in captions.images)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_serves_as_references(name):
    write(FORMATS[name] | dict.fromkeys(EXPECTED))
    path = Path("own", "" if name == "sidecars" else next(iter(FORMATS[name])))
    assert texts(References.read(path)) == EXPECTED


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_a_table_as_people_save_it(text):
    write({"captions.CSV": text})
    assert texts(read()) == EXPECTED


CAPTION = st.text('ab ,;|\t"\n', min_size=1, max_size=12).filter(str.strip)


@given(st.lists(CAPTION, min_size=1, max_size=4), st.sampled_from(",;|\t"), st.booleans())
def test_whatever_pythons_csv_writes_is_read_back(tmp_path_factory, captions, separator, swapped):
    rows = [("image", "caption"), *((f"{n}.jpg", text) for n, text in enumerate(captions))]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(as_table(None, [x[::-1] if swapped else x for x in rows], delimiter=separator))
    found = [image.captions[0].split() for image in read_listing(path, ColumnNames()).images]
    assert found == [text.split() for text in captions]


def test_a_quote_that_is_never_closed_swallows_no_row():
    write(
        {"c.tsv": 'image\tcaption\na.jpg\t"Stop\nb.jpg\t"Go" sign\nc.jpg\t"A\nd.jpg\tpipe of 5"\n'}
    )
    expected = {"a.jpg": '"Stop', "b.jpg": '"Go" sign', "c.jpg": '"A', "d.jpg": 'pipe of 5"'}
    assert texts(read()) == {name: [text] for name, text in expected.items()}


def test_names_that_look_like_something_else():
    write({"c.token": "a,b.jpg#0\tA dog\nc.jpg#0\tA cat\n"})
    assert texts(read()) == {"a,b.jpg": ["A dog"], "c.jpg": ["A cat"]}
    write(
        {"train_1.jpg": None, "train_1.txt": "dog", "train_2.jpg": None, "train_2.txt": "cat"}, "x"
    )
    assert texts(read(root="x")) == {"train_1.jpg": ["dog"], "train_2.jpg": ["cat"]}


def test_other_columns_can_be_named():
    write({"c.csv": "Bild;Größe;text;Teil\na.jpg;Ein Hund;no;Validation\n"})
    captions = read(image_column="bild", caption_column="Größe", split_column="Teil")
    assert captions.captions("val") == ["Ein Hund"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", "image,caption\na.jpg,A dog, wet\n", "line 2: expected 2 cells, but found 3"),
        ("c.csv", "image,caption\na.jpg,A dog\nthat is wet\n", "line 3: expected 2 cells"),
        ("c.csv", "image,caption\na.jpg,A dog\n,A cat\n", "line 3: the image's name is empty"),
        ("c.csv", "Bild;Text\na.jpg;Hund\n", "(?s)columns are 'Bild', 'Text'.*data.image_column"),
        ("c.csv", "image,text,sentence\na.jpg,A,B\n", "line 1: the captions may be in any of"),
        ("c.csv", "a.jpg,A dog, wet\n", "line 1: with no header"),
        ("c.csv", "image,caption\n", "holds no captions"),
        ("c.csv", "image,caption,split\na.jpg,A,holdout\n", "line 2: unknown split 'holdout'"),
        (
            "c.csv",
            "image,caption,split\na.jpg,A,train\na.jpg,B,dev\n",
            "line 3: a.jpg is in the val",
        ),
        ("c.csv", f"image,caption\na.jpg,{'a' * 10_001}\n", "line 2: a caption has 10,001"),
        ("c.txt", "a.jpg\tA dog\na.jpg#1\tA cat\n", "line 1: expected two columns"),
        ("c.xlsx", "PK", "Save its table as CSV"),
        (
            "c.jsonl",
            '{"image": "a.jpg", "text": "A"}\n\n{"image": ',
            "line 3, column 11: not valid",
        ),
        ("c.jsonl", '{"image": "a.jpg", "text": "A"}\n{"image": "b.jpg"}', "line 2: its keys are"),
        ("c.jsonl", '{"image": "a.jpg", "text": {"en": "A"}}', "line 1: expected text"),
        ("c.json", '{"annotations": [{"image_id": 1, "bbox": []}]}', 'have no "caption"'),
        ("c.json", "[" * 100_000, "not usable JSON"),
        ("c.json", '{"lr": 1}', "is not COCO captions"),
    ],
    ids=lambda text: text[:40],
)
def test_what_is_wrong_or_unclear_is_named(name, text, message):
    write({name: text})
    with pytest.raises(PhicapError, match=message):
        read()


def test_a_file_past_the_limit_is_refused_unread():
    write({"c.csv": ""})
    os.truncate("own/c.csv", 10**9 + 1)
    with pytest.raises(PhicapError, match="takes 1,000,000,001 bytes, and the limit is 1 GB"):
        read()


@needs_shared
@pytest.mark.parametrize(
    ("file", "images", "captions"),
    [
        ("karpathy/dataset_flickr8k.json", 39, 195),
        ("karpathy/dataset_flickr8k_blank_test.json", 39, 145),
        ("karpathy/dataset_coco.json", 2, 10),
        ("coco/captions_val2017.json", 48, 244),
        ("coco", 48, 244),
        ("flickr30k/results_20130124.token", 20, 100),
        ("flickr30k/results_comma_damaged.csv", 40, 200),
        ("kaggle_flickr8k", 77, 319),
        ("imagefolder/metadata.jsonl", 60, 60),
        ("imagefolder/non_ascii_names", 9, 9),
        ("imagefolder/csv", 40, 40),
    ],
)
def test_real_files(file, images, captions):
    found = read(captions=SHARED / "samples" / file)
    assert (len(found.images), sum(map(len, texts(found).values()))) == (images, captions)


@needs_shared
def test_kaggles_flickr30k_equals_the_token_file_and_its_cut_copy_is_named():
    names = ["results_20130124.token", "results.csv", "results_comma_damaged.csv"]
    tokens, piped, cut = (read(captions=SHARED / "samples/flickr30k" / name) for name in names)
    words = [{x.name: list(map(tokenize, x.captions)) for x in y.images} for y in (piped, tokens)]
    assert words[0] == words[1] and piped.problems == []
    assert "cut off at a comma" in cut.problems[0] and ": line 3, " in cut.problems[0]
