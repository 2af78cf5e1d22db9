"""`check --output`: each layout comes back as it was, less the captions that do not pass."""

import csv
import io
import json
import tarfile
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import phicap
from phicap.data.digests import digest
from phicap.data.shards.members import digest_of
from tests.checking.fake_detector import jpeg
from tests.data.own import read, texts, write
from tests.helpers import run_cli

pytestmark = pytest.mark.usefixtures("fake_detector")

TRUE, FALSE, MENDABLE = "A cup on a table.", "A dog on a beach.", "A cat and a dog on a bed."
MENDED = "A cat on a bed."
PHOTOS = {"a.jpg": jpeg(0), "b.jpg": jpeg(100), "c.jpg": jpeg(200)}
ROWS = [("a.jpg", TRUE), ("b.jpg", FALSE), ("c.jpg", MENDABLE), ("a.jpg", FALSE)]
GROUPED = {"a.jpg": [TRUE, FALSE], "b.jpg": [FALSE], "c.jpg": [MENDABLE]}
RECORDS = [{"n": n, "file_name": name, "text": text} for n, (name, text) in enumerate(ROWS)]


def lines(pattern, head=""):
    return head + "".join(pattern.format(*row) + "\n" for row in ROWS)


def workbook(sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(file)
    return file.getvalue()


def as_parquet(records):
    file = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


def as_tar(rows, start=0):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for number, (name, text) in enumerate(rows, start):
            record = json.dumps({"caption": text, "n": number}).encode()
            for suffix, content in (
                ("jpg", PHOTOS[name]),
                ("txt", text.encode()),
                ("json", record),
            ):
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def conversation(text):
    return [{"from": "human", "value": "Describe it."}, {"from": "gpt", "value": text}]


LAYOUTS = {
    "plain.csv": lines("{0},{1}", "image,caption\n"),
    "titled.csv": lines("x;{1};{0};", "My data\n\nnote;Caption;Image;\n"),
    "headerless.tsv": lines("{0}\t{1}"),
    "numbered.csv": "image,caption_1,caption_2\n"
    + "".join(f"{name},{','.join(own)}\n" for name, own in GROUPED.items()),
    "printed.csv": "image,captions\n" + "".join(f'{x},"{own}"\n' for x, own in GROUPED.items()),
    "markers.csv": lines("{0},<start> {1} <end>", "image,caption\n"),
    "flickr.token": lines("{0}#0\t{1}"),
    "spaced.txt": lines("{0} {1}"),
    "metadata.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "records.json": RECORDS,
    "results.json": [{"image_id": name, "caption": text} for name, text in ROWS],
    "wrapped.json": {"version": 3, "data": RECORDS},
    "mapping.json": GROUPED,
    "ids.json": {name[0]: {"captions": own, "n": 1} for name, own in GROUPED.items()},
    "columns.json": {key: {str(x["n"]): x[key] for x in RECORDS} for key in RECORDS[0]},
    "numbered.json": {f"row {record['n']}": record for record in RECORDS},
    "llava.json": [{"image": name, "conversations": conversation(text)} for name, text in ROWS],
    "words.json": [{"image": name, "caption": text.split()} for name, text in ROWS],
    "coco.json": {
        "images": [{"id": ord(name[0]), "file_name": name} for name in PHOTOS],
        "annotations": [{"image_id": ord(name[0]), "caption": text} for name, text in ROWS],
    },
    "karpathy.json": {
        "images": [
            {"filename": name, "sentences": [{"raw": text} for text in own]}
            for name, own in GROUPED.items()
        ]
    },
    "book.xlsx": workbook({"data": [["My data"], ["image", "caption"], *ROWS]}),
    "names.parquet": as_parquet(RECORDS),
    "photos.parquet": as_parquet(
        [{"image": {"bytes": PHOTOS[x], "path": x}, "captions": own} for x, own in GROUPED.items()]
    ),
}


def read_back(file):
    """What `train` makes of it."""
    captions = read(captions=Path(file), val_share=0, test_share=0)
    return {image.name[0]: list(image.captions) for image in captions.images}


def clean(source, *flags):
    suffix = Path(source).suffix
    targets = ["--output", f"clean{suffix}", "--rejected", "rejected.jsonl"]
    return run_cli("check", source, *targets, *flags)


@pytest.mark.parametrize("name", LAYOUTS)
def test_training_reads_just_what_passed_and_the_rest_is_listed(name):
    write(PHOTOS | {name: LAYOUTS[name]})
    source = Path("own", name)
    before, suffix = source.read_bytes(), source.suffix
    result = clean(source)
    assert result.status == 0, result.err
    assert read_back(f"clean{suffix}") == {"a": [TRUE]}
    rejected = list(map(json.loads, Path("rejected.jsonl").read_text().splitlines()))
    assert ["not found: dog" in x["check_reason"].lower() for x in rejected] == [True] * 3

    assert clean(source, "--mend").status == 0
    assert read_back(f"clean{suffix}") == {"a": [TRUE], "c": [MENDED]}
    listed = Path(f"clean{suffix}.model-labelled.csv")
    if suffix in (".token", ".txt", ".tsv") or name == "mapping.json":
        assert listed.read_text().splitlines()[1:] == [f"c.jpg,{MENDED},{MENDABLE}"]
    else:
        assert not listed.exists()
        assert suffix == ".xlsx" or b"model_labelled" in Path(f"clean{suffix}").read_bytes()
    assert source.read_bytes() == before


@pytest.mark.parametrize("name", [x for x in LAYOUTS if x.endswith(("csv", "parquet", "xlsx"))])
def test_rejected_rows_keep_their_layout_too(name):
    write(PHOTOS | {name: LAYOUTS[name]})
    rejected = f"rejected{Path(name).suffix}"
    assert run_cli("check", f"own/{name}", "--rejected", rejected).status == 0
    if name == "names.parquet":  # Its column `text` must now be told from the reasons.
        assert parquet.read_table(rejected)["n"].to_pylist() == [1, 2, 3]
    else:
        assert read_back(rejected) == {"a": [FALSE], "b": [FALSE], "c": [MENDABLE]}


def test_a_table_keeps_its_bytes_and_every_row_goes_to_one_side():
    rows = [
        "id;image;caption;price",
        f'007;a.jpg;"{TRUE}";1,50',
        f'2;b.jpg;"{FALSE}\r\nIt; runs.";-2',
        f"3;gone.jpg;{TRUE};3",
        "4;c.jpg;NA;4",
        "5;c.jpg;=A giraffe;5",
        "6;c.jpg;The left side.;6",
        f"7;broken.jpg;{TRUE};7",
    ]
    write(PHOTOS | {"broken.jpg": "x", "t.csv": "\ufeff" + "\r\n".join(rows)})
    source = Path("own/t.csv").resolve()
    result = run_cli("check", source, "--output", "clean.csv", "--rejected", "no.csv")
    assert result.status == 1 and "with 1 of the 6 captions" in result.err
    assert Path("clean.csv").read_bytes() == f"\ufeff{rows[0]}\r\n{rows[1]}\r\n".encode()
    with open("no.csv", encoding="utf-8-sig") as file:
        rejected = {row["id"]: row for row in csv.DictReader(file, delimiter=";")}
    assert rejected["2"]["caption"] == f"{FALSE}\nIt; runs." and rejected["2"]["price"] == "-2"
    assert rejected["4"]["caption"] == "NA" and rejected["5"]["caption"] == " =A giraffe"
    assert [row["check_reason"][:30] for row in rejected.values()] == [
        "not found: dog (0.02)",
        "not checked: the photo is miss",
        "there is no caption",
        "not found: giraffe (0.05)",
        "not checked: nothing to look f",
        "not checked: Cannot read broke",
    ]


CELLS = st.text('ab ,;"\n=é', max_size=5).map(lambda text: f"x{text}x")


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(ROWS), CELLS), min_size=1, max_size=6), st.booleans())
def test_own_columns_and_order_survive(rows, mends):
    table = io.StringIO()
    rows = [[name, text, own] for (name, text), own in rows]
    csv.writer(table).writerows([["image", "caption", "own"], *rows])
    write(PHOTOS | {"t.csv": table.getvalue()})
    phicap.check("own/t.csv", output="clean.csv", rejected="no.csv", mend=mends)
    kept, rejected = (
        list(csv.reader(io.StringIO(Path(x).read_text()))) for x in ("clean.csv", "no.csv")
    )
    passing = {TRUE: TRUE} | ({MENDABLE: MENDED} if mends else {})
    expected = [[name, passing[text], own] for name, text, own in rows if text in passing]
    assert [row[:3] for row in kept[1:]] == expected
    assert [row[3:] for row in kept[1:]] == [[str(x[1] == MENDED)] * mends for x in expected]
    assert [row[:3] for row in rejected[1:]] == [row for row in rows if row[1] not in passing]


def test_a_mark_outlives_a_second_cleaning():
    write(PHOTOS | {"t.csv": LAYOUTS["plain.csv"]})
    run_cli("check", "own/t.csv", "--mend", "--output", "once.csv")
    run_cli("check", "once.csv", "--images", "own", "--mend", "--output", "twice.csv")
    assert Path("twice.csv").read_text() == Path("once.csv").read_text()
    assert Path("twice.csv").read_text().endswith(f"{MENDED},True\n")


def test_a_workbook_keeps_its_types_and_other_sheets():
    rows = [["image", "caption", "n"], ["b.jpg", FALSE, 1], ["a.jpg", TRUE, 2.5, "=1+1"]]
    write(PHOTOS | {"t.xlsx": workbook({"data": rows, "about": [["Ours"]]})})
    assert clean("own/t.xlsx", "--mend").status == 0
    book = openpyxl.load_workbook("clean.xlsx")
    assert list(book["data"].values) == [(*rows[0], None, "model_labelled"), (*rows[2], False)]
    assert book["data"]["D2"].data_type == "s" and book["about"]["A1"].value == "Ours"


def test_karpathys_tokens_and_ids_follow_the_sentences():
    sentences = [{"raw": x, "tokens": [], "sentid": n} for n, x in enumerate([FALSE, MENDABLE])]
    image = {"filename": "a.jpg", "filepath": "val", "sentids": [0, 1], "sentences": sentences}
    write({"val/a.jpg": jpeg(0), "t.json": {"dataset": "x", "images": [image]}})
    clean("own/t.json", "--mend")
    sentence = {"raw": MENDED, "tokens": "a cat on a bed".split(), "sentid": 1}
    image |= {"sentids": [1], "sentences": [sentence | {"model_labelled": True}]}
    assert json.loads(Path("clean.json").read_text()) == {"dataset": "x", "images": [image]}


FOLDERS = {
    "sidecars": {f"in/{name}": photo for name, photo in PHOTOS.items()}
    | {f"in/{name[0]}.txt": "\n".join(own) for name, own in GROUPED.items()},
    "splits": PHOTOS
    | {"train.csv": f"image,caption\na.jpg,{TRUE}\nb.jpg,{FALSE}\na.jpg,{FALSE}"}
    | {"val.csv": f"image,caption\nc.jpg,{MENDABLE}"},
    "tar": {"00000.tar": as_tar(ROWS[:2]), "00001.tar": as_tar(ROWS[2:], 2)},
    "parquet": {
        f"data/train-0000{n}-of-00004.parquet": as_parquet([{"image": PHOTOS[name], "text": text}])
        for n, (name, text) in enumerate(ROWS)
    },
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_data_set_in_many_files_becomes_a_folder(kind):
    write(FOLDERS[kind])
    result = run_cli("check", "own", "--mend", "--output", "clean", "--rejected", "no.csv")
    assert result.status == 0, result.err
    images = Path("own") if kind == "splits" else None
    cleaned = read(root=Path("clean"), images=images, val_share=0, test_share=0)
    assert sorted(texts(cleaned).values()) == [[MENDED], [TRUE]]
    assert set(map(digest, cleaned.images.paths)) == {digest_of(jpeg(0)), digest_of(jpeg(200))}
    assert len(Path("no.csv").read_text().splitlines()) == 3
    assert Path("clean.model-labelled.csv").exists() == (kind in ("sidecars", "tar"))
    if kind == "tar":
        with tarfile.open("clean/00001.tar") as archive:
            assert json.load(archive.extractfile("2.json")) == {"caption": MENDED, "n": 2}


def test_a_description_in_paragraphs_is_kept_or_rejected_whole():
    kept = "A cup stands here. The cup is red.\n\nIt is on a table.\n"
    write(PHOTOS | {"a.txt": kept, "b.txt": kept + "It has a dog.", "c.txt": ""})
    run_cli("check", "own", "--output", "clean")
    assert sorted(path.name for path in Path("clean").iterdir()) == ["a.jpg", "a.txt"]
    assert Path("clean/a.txt").read_text() == kept


def test_photos_that_shared_a_text_each_get_their_own():
    write({"a.jpg": jpeg(0), "a.png": jpeg(100), "a.txt": f"{TRUE}\n{FALSE}"})
    write({"d.json": [{"image": "a.png", "caption": FALSE, "decision": "accept"}]}, ".")
    run_cli("check", "own", "--output", "clean", "--decisions", "d.json")
    cleaned = read(root=Path("clean"), val_share=0, test_share=0)
    assert texts(cleaned) == {"a.jpg": [TRUE], "a.png": [TRUE, FALSE]}


def test_the_threshold_moves_the_line_and_a_summary_ends_the_output():
    write(PHOTOS | {"t.csv": LAYOUTS["plain.csv"] + "b.jpg,A bat and the dog.\nc.jpg,A bat.\n"})
    result = run_cli("check", "own/t.csv", "--json")
    assert [line["supported"] for line in result.lines] == [True] + [False] * 5
    assert result.lines[-1]["support"] == pytest.approx(0.27)
    assert result.err.splitlines()[-2:] == [
        "5 of 6 captions were flagged (83%).",
        "The commonest false claims: dog (4), bat (2).",
    ]
    lower = run_cli("check", "own/t.csv", "--json", "--threshold", "0.2").lines[-1]
    assert lower["supported"] and lower["phrases"][0]["supported"] and lower["phrases"][0]["box"]
    unchecked = phicap.check("own/a.jpg", "The left side.")
    assert (unchecked.support, unchecked.supported) == (None, False)


def test_decisions_go_before_verdicts():
    write(PHOTOS | {"t.token": LAYOUTS["flickr.token"]})
    decisions = [
        {"image": "own/a.jpg", "caption": TRUE, "decision": "reject"},
        {"image": "b.jpg", "caption": FALSE, "decision": "accept"},
        {"image": "c.jpg", "caption": MENDABLE, "decision": "edit", "text": "A\tnew\ncat."},
        {"image": "other/a.jpg", "caption": FALSE, "decision": "accept"},
    ]
    Path("d.json").write_text(json.dumps(decisions))
    result = clean(Path("own/t.token").resolve(), "--decisions", "d.json", "--mend")
    assert Path("clean.token").read_text() == f"b.jpg#0\t{FALSE}\nc.jpg#0\tA new cat.\n"
    assert "1 of the decisions" in result.err and "(1 edited)" in result.err
    assert "rejected by the reviewer" in Path("rejected.jsonl").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("own/t.csv --output own/t.csv", "never changes its input"),
        ("own/t.csv --rejected link.csv", "never changes its input"),
        ("own/t.csv --output mine.csv", "is there already"),
        ("own/t.csv --output a.csv --rejected ./a.csv", "different names"),
        ("own/t.csv --output clean.json", "name it FILE.csv"),
        ("own/t.csv --output nowhere/clean.csv", "no folder"),
        ("own/t.csv --rejected no.xlsx", "FILE.csv or FILE.jsonl"),
        ("own/t.csv --threshold 40", "from 0 to 1"),
        ("own/t.csv --decisions d.json", "needs --output"),
        ("own/t.csv --decisions d.json --output a.csv", "All decisions"),
        ("own/a.jpg --output clean.csv", "one caption file"),
        ("texts --output clean.csv", "a folder"),
        ("texts --output own", "is there already"),
        ("texts --output texts/clean", "become part of"),
    ],
)
def test_refusals_come_before_any_check(arguments, message):
    write(PHOTOS | {"t.csv": LAYOUTS["plain.csv"]})
    write(FOLDERS["sidecars"], "texts")
    write(
        {"mine.csv": "mine", "d.json": [{"image": "x", "caption": "y", "decision": "accept"}]}, "."
    )
    Path("link.csv").symlink_to("own/t.csv")
    result = run_cli("check", *arguments.split())
    assert (result.status, result.out) == (2, "") and message in result.err


def test_an_output_that_the_user_has_changed_is_not_replaced():
    write(PHOTOS | {"t.csv": LAYOUTS["plain.csv"]})
    assert clean("own/t.csv").status == clean("own/t.csv").status == 0
    Path("clean.csv").write_text("my work")
    assert clean("own/t.csv").status == 2 and Path("clean.csv").read_text() == "my work"
