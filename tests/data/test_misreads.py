"""Files that could be read in two ways, or in a wrong one. Each gives its right value, or asks."""

import io
import json
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from PIL import Image, ImageColor
from pyarrow import parquet

from phicap.data.images import open_image
from phicap.data.names import match_names
from phicap.errors import PhicapError
from tests.data.own import places, read, table, texts, write
from tests.helpers import run_cli

OWL, FOX = "An owl sits on a post.", "A fox crosses the road."
RIGHT = {"1.jpg": [OWL], "2.jpg": [FOX]}
PHOTOS = dict.fromkeys(RIGHT)
CSV = f"image,caption\n1.jpg,{OWL}\n2.jpg,{FOX}\n"
ROWS = [("1.jpg", OWL), ("2.jpg", FOX)]
RECORDS = [{"image": name, "caption": text} for name, text in ROWS]


def records(make):
    return [make(name, text) for name, text in ROWS]


def lines(template):
    return "".join(
        template.format(name, text, 3 - int(name[0]), name[0]) + "\n" for name, text in ROWS
    )


def turns(text, who="from", what="value", answerer="gpt"):
    return [{who: "human", what: "<image> What is this?"}, {who: answerer, what: text}]


ONE_READING = {
    "boxes beside the photos": {"c.csv": CSV, "1.txt": "0 0.5 0.5 1e-05 0.1", "2.txt": "1 0 0 1 1"},
    "named boxes": {"c.csv": CSV, "1.txt": "Car 0.00 0 -1.57 599.41", "2.txt": "1,2,3,4,plane,0"},
    "a prompt alone": {"c.csv": "image,prompt,seed\n" + lines("{0},{1},{2}")},
    "an id and its address": {"c.csv": "id,url,caption\n" + lines("{3},http://x/0{0},{1}")},
    "an id beside a path": {"c.csv": "id,photo_path,caption\n" + lines("{2},{0},{1}")},
    "an id beside any column of names": {"c.csv": "id,bild,caption\n" + lines("{2},{0},{1}")},
    "an image id beside an id": {"c.csv": "id,image_id,caption\n" + lines("{2},{3},{1}")},
    "an address too": {"c.csv": "coco_url,file_name,text\n" + lines("http://x/{2}.jpg,{0},{1}")},
    "a mask too": {"c.csv": "mask_path,image,caption\n" + lines("m{0},{0},{1}")},
    "remarks": {"c.csv": "image,caption_en,comment\n" + lines("{0},{1},we checked it twice")},
    "a caption's number": {"c.csv": "caption_id,image,text\n" + lines("{2},{0},{1}")},
    "a note in another encoding": {"c.csv": CSV, "notes.txt": "café".encode("cp1252")},
    "a broken config": {"c.csv": CSV, "config.json": "{lr: 1}"},
    "a map of classes": {"c.csv": CSV, "classes.json": {"7": "owl", "8": "fox"}},
    "prose": {"c.csv": CSV, "about.txt": "These are my photos.\nTaken in May."},
    "tagged tokens": {"c.txt": lines("{0}#en#0 {1}")},
    "name, space, caption": {"c.txt": lines("{0} {1}")},
    "lines in a .json": {"c.json": "\n".join(map(json.dumps, RECORDS))},
    "a wrapping key": {"c.json": {"version": 1, "tags": ["a"], "data": RECORDS}},
    "records as images": {
        "c.json": {"images": records(lambda x, y: {"id": 0, "file": x, "text": y})}
    },
    "records as annotations": {"c.json": {"annotations": RECORDS}},
    "by columns": {"c.json": {"image": {"0": "1.jpg", "1": "2.jpg"}, "text": {"0": OWL, "1": FOX}}},
    "captions as records": {
        "c.json": records(lambda x, y: {"image": [x], "captions": [{"raw": y, "id": 1}]})
    },
    "conversations": {"c.json": records(lambda x, y: {"image": x, "conversations": turns(y)})},
    "chat messages": {
        "c.json": records(
            lambda x, y: {
                "images": [x],
                "messages": turns([{"type": "text", "text": y}], "role", "content", "assistant"),
            }
        )
    },
}


@pytest.mark.parametrize("files", ONE_READING.values(), ids=ONE_READING)
def test_a_file_with_one_sensible_reading(files):
    write(files | PHOTOS)
    assert {x.path.name: list(x.captions) for x in read().images} == RIGHT


@pytest.mark.parametrize(
    "files",
    [
        {"c.txt": lines("{3} {1}")},
        {"c.json": {"1": [OWL], "2": FOX}},
        {"c.json": records(lambda x, y: {"image": f"/data/upload/3/0a1b2c3d-{x}", "caption": y})},
    ],
)
def test_ids_and_label_studios_names_find_their_photos(files):
    write(files | PHOTOS)
    assert {x.path.name: list(x.captions) for x in read().images if x.path.exists()} == RIGHT


@pytest.mark.parametrize(
    ("files", "message", "choice"),
    [
        ({"c.csv": CSV, "1.txt": "owl", "2.txt": "fox"}, r"\*\.txt, c\.csv", {"captions": "c.csv"}),
        (
            {"c.csv": table("1.jpg"), "1.txt": OWL, "2.txt": FOX},
            r"'\*\.txt'",
            {"captions": "*.txt"},
        ),
        (
            {"1.txt": "owl", "1.caption": OWL, "2.caption": FOX},
            "several",
            {"captions": "*.caption"},
        ),
        (
            {"c.csv": "image,caption_en,caption_de\n" + lines("{0},{1},Ein Tier ist hier")},
            "any of 'caption_en', 'caption_de'. Choose one with data.caption_column",
            {"caption_column": "caption_en"},
        ),
        (
            {"c.csv": "image,report,comment\n" + lines("{0},{1},ok")},
            "any of 'report', 'comment'",
            {"caption_column": "report"},
        ),
        (
            {"c.csv": "file,image,caption\n" + lines("{2}.jpg,{0},{1}")},
            "any of 'file', 'image'. Choose one with data.image_column",
            {"image_column": "image"},
        ),
        (
            {"c.csv": "id,url,caption\n" + lines("{3},http://x/{2}.jpg,{1}")},
            "any of 'id', 'url'",
            {"image_column": "id"},
        ),
        (
            {"c.csv": "image,prompt,response\n" + lines("{0},Say what you see.,{1}")},
            "any of 'prompt', 'response'",
            {"caption_column": "response"},
        ),
        (
            {"c.json": {"old": records(lambda x, _: {"image": x, "text": "A"}), "new": RECORDS}},
            "any of 'old', 'new'. Choose one with data.table",
            {"table": "new"},
        ),
        (
            {"c.txt": lines("{0}#en#0 {1}") + lines("{0}#de#0 Tier")},
            "tagged 'de', 'en'",
            {"caption_column": "en"},
        ),
        ({"c.csv": CSV.encode("utf-16")}, "data.encoding=", {"encoding": "utf-16"}),
        ({"c.csv": f"é\n{CSV}".encode("cp1252")}, "data.encoding=cp1252", {"encoding": "cp1252"}),
    ],
)
def test_two_readings_are_named_with_the_key_that_chooses(files, message, choice):
    write(files | PHOTOS)
    with pytest.raises(PhicapError, match=message):
        read()
    assert {x.path.name: list(x.captions) for x in read(**choice).images} == RIGHT


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"1.jpg": "An owl", "1.jpg": "A bird"}', "'1.jpg' comes twice"),
        ("c.tsv", 'id\tcaption\n1\t"An owl\n2\tA fox\n3\tA pipe of 5"\n', "line 2: a quote opens"),
        ("c.csv", "image,caption\n1.jpg,\"['An owl's post', 'A bird']\"", "quotes do not pair"),
        ("c.json", [{"image": "1.jpg", "conversations": turns("A") * 2}], "has 2 answers"),
        ("c.json", [{"image": [], "text": "A"}], "needs one image"),
        ("c.parquet", "PAR1", "as Parquet"),
    ],
)
def test_what_would_lose_or_mix_captions_is_refused(name, text, message):
    write({name: text})
    with pytest.raises(PhicapError, match=message):
        read()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("c.csv", f"image,caption_1,caption_2\n1.jpg,{OWL},{x}") for x in ("NA", "#N/A", "NULL")),
        ("c.json", [RECORDS[0], {"image": "1.jpg", "caption": float("nan")}]),
        ("c.csv", f"image,caption\n1.jpg,\"['{OWL}', nan]\""),
    ],
)
def test_a_missing_value_is_no_caption(name, text):
    write({name: text})
    captions = read()
    assert texts(captions) == {"1.jpg": [OWL]} and "missing value" in captions.problems[0]


@pytest.mark.parametrize(
    "cell",
    [
        "('{}', '{}')",
        "['{}' '{}']",
        "['{}'\n '{}']",
        "array(['{}', '{}'], dtype=object)",
        "c('{}', '{}')",
        "[None, '{}', '{}']",
        "[{{'raw': '{}'}}, {{'raw': '{}'}}]",
    ],
)
def test_a_printed_list_is_its_captions(cell):
    write({"c.csv": f'image,caption\n1.jpg,"{cell.format(OWL, FOX)}"\n2.jpg,"(\'Stop\' sign)"'})
    assert texts(read()) == {"1.jpg": [OWL, FOX], "2.jpg": ["('Stop' sign)"]}


@pytest.mark.parametrize(
    ("written", "present", "found"),
    [
        (["dogs/1.jpg", "cats/2.jpg"], ["cats/1.jpg", "cats/2.jpg"], [[], [1]]),
        (["dogs/1.jpg"], ["cats/1.jpg"], [[]]),
        (["images/1.jpg"], ["masks/1.jpg", "images/2.jpg"], [[]]),
        (["may/img/1.jpg", "june/img/2.jpg"], ["june/img/1.jpg", "june/img/2.jpg"], [[], [1]]),
        (["dogs/1.jpg", "cats/2.jpg"], ["images/1.jpg", "images/2.jpg"], [[0], [1]]),
        (["/home/me/dogs/1.jpg"], ["pets/dogs/1.jpg"], [[0]]),
        (["dogs/1.jpg"], ["1.jpg"], [[0]]),
    ],
)
def test_a_photo_of_another_subjects_folder_is_not_taken(written, present, found):
    assert match_names(written, present) == found


SPLIT = {"train": ["1.jpg"], "val": ["2.jpg"], "test": ["3.jpg"]}


@pytest.mark.parametrize(
    "files",
    [
        {"c.csv": table("1.jpg", "2.jpg", "3.jpg")}
        | {f"set9{x}.txt": y[0][0] for x, y in SPLIT.items()},
        {
            "c.csv": table("1.jpg", "2.jpg", "3.jpg"),
            "val.txt": "2",
            "test.txt": "3",
            "latest.txt": "1",
        },
        {"c.json": {x: [{"id": "x", "image_path": y, "caption": OWL}] for x, y in SPLIT.items()}},
        {"c.csv": "image,text,Phase\n" + "".join(f"{y[0]},{OWL},{x}\n" for x, y in SPLIT.items())},
    ],
)
def test_splits_by_joined_names_held_out_lists_keys_and_columns_of_other_names(files):
    write(files | dict.fromkeys(["1.jpg", "2.jpg", "3.jpg"]))
    assert places(read()) == SPLIT


@pytest.mark.parametrize("separator", ["\n", " | "])
def test_version_1_only_names_a_cell_that_may_hold_several_captions(separator):
    write({"c.csv": f'image,caption\n1.jpg,"{OWL}{separator}{FOX}"\n'})
    captions = read(version=1, parts="several")
    assert len(texts(captions)["1.jpg"]) == 1 and "as one caption" in captions.problems[0]


def workbook(**sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_with_a_title_ids_and_other_sheets():
    rows = [["My photos"], [], ["Image ID", "Caption"], [1, OWL], [], [2, FOX]]
    write({"c.xlsx": workbook(notes=[["by", "me"]], photos=rows), "~$c.xlsx": "lock"} | PHOTOS)
    assert {x.path.name: list(x.captions) for x in read().images} == RIGHT


def test_a_workbooks_sheets_are_splits_or_a_choice():
    write({"c.xlsx": workbook(**{x: [["image", "text"], [*y, OWL]] for x, y in SPLIT.items()})})
    assert places(read()) == SPLIT
    write({"c.xlsx": workbook(old=[["1.jpg", "A"]], new=ROWS)})
    with pytest.raises(PhicapError, match="any of 'old', 'new'"):
        read()
    assert texts(read(table="new")) == RIGHT


def test_parquet_shards_with_their_photos_inside(empty_cache):
    def row(colour, path):
        Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
        return {"image": {"bytes": file.getvalue(), "path": path}, "id": 1, "text": [colour]}

    shards = {
        "train-00000-of-00002": [row("red", "0.png"), row("lime", "0.png")],
        "train-00001-of-00002": [row("blue", None), row("red", "0.png")],
        "validation-00000-of-00001": [row("white", "0.png")],
    }
    Path("own/data").mkdir(parents=True)
    for name, rows in shards.items():
        parquet.write_table(pyarrow.Table.from_pylist(rows), f"own/data/{name}.parquet")
    captions = read()
    assert [x.captions for x in captions.splits["train"]] == [("red", "red"), ("lime",), ("blue",)]
    assert captions.captions("val") == ["white"] and not captions.problems
    for image in captions.images:
        assert open_image(image.path).getpixel((0, 0)) == ImageColor.getrgb(image.captions[0])
        assert str(empty_cache) not in image.name
    assert texts(read(captions="data/train-00000-of-00002.parquet")) == texts(captions)


def test_data_says_what_it_read_and_shows_the_first_pairs():
    write({"c.csv": "id,photo_path,caption\n" + lines("{2},{0},{1}") * 2} | PHOTOS)
    out = run_cli("data", "data=custom", "data.root=own", "--quick").out
    assert "c.csv (image from column 'photo_path'; caption from column 'caption')" in out
    assert out.count(f"own/1.jpg\t{OWL}") == 2 and out.count(f"own/2.jpg\t{FOX}") == 1
