"""A reading is tested against the file's content: it gives the right value, or a question."""

import io
import json
import tarfile
from pathlib import Path

import pytest

import phicap
from phicap import PhicapError
from phicap.data.shards.paths import inside_shard
from tests.data.own import read, texts, write
from tests.helpers import run_cli

NAMES = ["1.jpg", "2.jpg", "3.jpg"]
TRUE = ["A grey heron stands in the reeds.", "Two cooks knead dough.", "A van waits at the gate."]
SAID = ["A grey heron stands in a pond.", "Two cooks knead bread.", "A bus waits at the gate."]
COCO = [f"COCO_val2014_{n:012d}.jpg" for n in (42, 1307, 9)]


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "\n".join(",".join(map(str, row)) for row in rows)


def coco(key, names, ids):
    images = records(**{"id": ids, key: names})
    return {"images": images, "annotations": records(image_id=ids, caption=TRUE)}


def scored(results, references, *keys):
    files = {}
    for name, content in {"results": results, "references": references}.items():
        files[name + (".csv" if isinstance(content, str) else ".json")] = content
    write(files, ".")
    first, second = files
    return run_cli("score", first, "--references", second, *keys, "--no-meteor", "--json")


def right(said=SAID):
    both = (dict(zip(NAMES, each, strict=True)) for each in (said, TRUE))
    return phicap.score(*both, meteor=False)["bleu_4"]


PLAIN, REFERENCES = records(image_id=NAMES, caption=SAID), csv(image=NAMES, caption=TRUE)
IN_LISTS = [[text] for text in TRUE]
READ_RIGHTLY = {
    "prediction beside references": (
        records(image=NAMES, captions=IN_LISTS, prediction=SAID),
        REFERENCES,
    ),
    "in COCO's keys too": (records(image_id=NAMES, caption=TRUE, generated_text=SAID), REFERENCES),
    "ground truth beside caption": (csv(image=NAMES, gt_caption=TRUE, caption=SAID), REFERENCES),
    "one file for both": (csv(image=NAMES, caption=TRUE, pred=SAID),) * 2,
    "answers to a prompt": (
        records(image=NAMES, prompt=["What is shown?"] * 3, answer=SAID),
        REFERENCES,
    ),
    "other columns": (records(img_id=NAMES, prediction=[[x] for x in SAID]), REFERENCES),
    "counter beside name": (
        records(image_id=["2", "3", "1"], caption=SAID, file_name=NAMES),
        REFERENCES,
    ),
    "counter beside path": (
        csv(id=[2, 3, 1], path=[f"/a/{x}" for x in NAMES], text=SAID),
        REFERENCES,
    ),
    "names under another key": (PLAIN, coco("path", NAMES, [3, 2, 1])),
    "ids before stems": (
        records(image_id=[3, 2, 1], caption=SAID),
        coco("file_name", NAMES, [3, 2, 1]),
    ),
    "stems where ids do not fit": (
        records(image_id=[1, 2, 3], caption=SAID),
        coco("file_name", NAMES, [0, 1, 2]),
    ),
    "a table's ids": (
        records(image_id=[7, 8, 9], caption=SAID),
        csv(image_id=[7, 8, 9], file=NAMES, caption=TRUE),
    ),
    "COCO's ids": (
        records(image_id=[42, 1307, 9], caption=SAID),
        records(image=COCO, caption=TRUE),
    ),
    "COCO's two years": (
        records(image=COCO, text=SAID),
        records(image=[x[13:] for x in COCO], text=TRUE),
    ),
    "number column": (PLAIN, csv(**{"image": NAMES, "Caption #": [0] * 3, "description": TRUE})),
    "numbered captions": (PLAIN, csv(**{"image": NAMES, "caption #": [0] * 3, "caption": TRUE})),
    "token lists": (PLAIN, {x: y.split() for x, y in zip(NAMES, TRUE, strict=True)}),
    "nested token lists": (PLAIN, {x: [y.split()] for x, y in zip(NAMES, TRUE, strict=True)}),
    "tokenized results": (records(image_id=NAMES, caption=[x.split() for x in SAID]), REFERENCES),
    "markers": (
        records(image_id=NAMES, caption=[f"<start> {x} <end>" for x in SAID]),
        csv(image=NAMES, caption=[f"startseq {x} endseq" for x in TRUE]),
    ),
    "padding": (csv(image=NAMES, caption=[f"[CLS] {x} [SEP] [PAD]" for x in SAID]), REFERENCES),
    "ids like columns": (
        {f"image{n}": x for n, x in enumerate(SAID)},
        {f"image{n}": [x, x] for n, x in enumerate(TRUE)},
    ),
    "rows by their numbers": (PLAIN, dict(enumerate(records(image=NAMES, caption=TRUE)))),
}
# Each has what the question names, and a key that answers it.
QUESTIONS = {
    "a system's own name": (
        records(image_id=NAMES, caption=TRUE, blip=SAID),
        REFERENCES,
        "'blip'",
        "results.caption_column=blip",
    ),
    "two systems": (
        csv(image=NAMES, pred=SAID, predicted_b=TRUE),
        REFERENCES,
        "'predicted_b'",
        "results.caption_column=pred",
    ),
    "generated references": (
        PLAIN,
        csv(image=NAMES, generated_caption=SAID, reference=TRUE),
        "'reference'",
        "data.caption_column=reference",
    ),
    "labels beside sentences": (
        PLAIN,
        csv(image=NAMES, caption=["bird"] * 3, story=TRUE),
        "'story'",
        "data.caption_column=story",
    ),
    "numbers beside sentences": (
        PLAIN,
        csv(image=NAMES, text=[1, 2, 3], story=TRUE),
        "'story'",
        "data.caption_column=story",
    ),
    "an id or a stem": (
        records(image_id=[3, 2, 1], caption=SAID),
        csv(id=[3, 2, 1], image=NAMES, caption=TRUE),
        "1.jpg or 3.jpg",
        "data.image_column=id",
    ),
    "ids that fit, and names that do not": (
        records(image_id=[7, 8, 9], caption=SAID, file_name=COCO),
        coco("file_name", NAMES, [7, 8, 9]),
        COCO[1],
        "results.image_column=image_id",
    ),
}


@pytest.mark.parametrize("name", READ_RIGHTLY)
def test_the_score_is_that_of_the_clean_files(name):
    result = scored(*READ_RIGHTLY[name])
    assert result.status == 0, result.err
    assert result.lines[0]["bleu_4"] == right()


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_names_the_candidates_and_a_key_that_works(name):
    results, references, candidate, key = QUESTIONS[name]
    asked = scored(results, references)
    assert asked.status == 2 and candidate in asked.err and key.partition("=")[0] in asked.err
    assert scored(results, references, key).lines[0]["bleu_4"] == right()


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize("empty", [None, "", "<end>"])
def test_an_empty_result_is_named_and_counts(at, empty):
    said = [empty if n == at else text for n, text in enumerate(SAID)]
    result = scored(records(image_id=NAMES, caption=said), REFERENCES)
    assert f"scored as such (1): {NAMES[at]}" in result.err
    assert result.lines[0]["bleu_4"] == right(["" if x == empty else x for x in said])


def test_score_counts_the_images_of_the_split_that_have_no_result():
    result = scored(PLAIN[:1], csv(image=NAMES, caption=TRUE, split=["test", "test", "train"]))
    assert result.lines[0]["without_result"] == 1
    assert "1 of the 2 images of the test split have no result" in result.err


@pytest.mark.parametrize(
    ("captions", "cause", "parts", "expected"),
    [
        ([["sky", "bird", "reeds"]] * 3, "lists of single words", "one", ["sky bird reeds"]),
        ([["sky", "bird"]] * 3, "lists of single words", "several", ["sky", "bird"]),
        ([["bird"]] * 3 * 4, "would be single words", "several", ["bird"] * 4),
        ([[101, 7, 102]] * 3, "would be numbers", "several", ["101", "7", "102"]),
    ],
)
def test_captions_that_are_no_sentences_need_a_word_from_the_user(captions, cause, parts, expected):
    write(
        dict.fromkeys(NAMES)
        | {"captions.json": records(image=NAMES * (len(captions) // 3), caption=captions)}
    )
    with pytest.raises(PhicapError, match=f"(?s){cause}.*data.parts"):
        read()
    assert texts(read(parts=parts))["1.jpg"] == expected


def test_a_language_without_spaces_has_sentences():
    write({"1.jpg": None, "captions.json": {"1.jpg": ["一只狗在草地上跑", "小狗在跑步"]}})
    assert len(texts(read())["1.jpg"]) == 2


def sidecars(*contents):
    write({f"{n}.jpg": None for n in range(len(contents))})
    write({f"{n}.txt": text for n, text in enumerate(contents)})


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("A heron stands still. It is dawn.\n\nThe water is calm.", 1),
        ("A heron stands among tall\nreeds by the water.", 1),
        ("A heron in reeds.\nIn the background is a mill.", 1),
        ("A heron in reeds.\n\nA grey bird by the water.\n", 2),
        ("a heron in reeds\na grey bird by the water", 2),
    ],
)
def test_a_texts_lines_are_captions_unless_they_are_its_paragraphs(text, count):
    sidecars(text, text)
    assert len(texts(read())["0.jpg"]) == count
    assert len(texts(read(parts="one"))["0.jpg"]) == 1
    assert len(texts(read(parts="several"))["0.jpg"]) == len(texts(read(version=1))["0.jpg"]) == 2


def test_texts_of_both_kinds_are_a_question():
    sidecars("A heron stands still. It is dawn.\nThe water is calm.", "A heron.\nA grey bird.")
    with pytest.raises(PhicapError, match=r"data\.parts=several.*data\.parts=one"):
        read()


@pytest.mark.parametrize("second", ["Aerial image of a mill, at dusk.", "Image caption", "A photo"])
@pytest.mark.parametrize("folder", ["", "test/"])
def test_a_caption_is_not_taken_for_the_header(second, folder):
    lines = {"image_0": TRUE[0], "image_1": second, "image_2": TRUE[2]}
    write({f"{folder}{name}.jpg": None for name in lines})
    write({f"{folder}captions.txt": "\n".join(f"{x}\t{y}" for x, y in lines.items())})
    assert texts(read()) == {name: [text] for name, text in lines.items()}


def test_stems_may_lead_to_records():
    write({"a.jpg": None, "meta.json": {"a": {"caption": TRUE[0], "score": 5}}})
    assert texts(read()) == {"a": [TRUE[0]]}


def test_the_views_of_a_record_share_its_caption_and_split():
    views = [[f"{n}/front.png", f"{n}/side.png"] for n in range(40)]
    write({name: None for names in views for name in names})
    write({"reports.json": records(image_path=views, report=[TRUE[0]] * 40)})
    splits = read(caption_column="report").splits
    assert all(splits.values()) and sum(map(len, splits.values())) == 80
    for images in splits.values():
        assert len(images) == 2 * len({image.path.parent for image in images})


def write_tar(path, files):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))


def test_tar_shards_are_one_set_and_their_tables_are_not_another():
    write_tar("own/00000.tar", {"0.jpg": "a", "0.txt": TRUE[0], "1.jpg": "b", "1.txt": TRUE[1]})
    write_tar("own/00001.tar", {"2.json": json.dumps({"caption": TRUE[2]}), "2.jpg": "c"})
    write({"00000.parquet": b"PAR1", "00000_stats.json": {"count": 2}})
    captions = read()
    assert texts(captions) == {f"{n}.jpg": [text] for n, text in enumerate(TRUE)}
    assert sorted(inside_shard(x.path).read() for x in captions.images) == [b"a", b"b", b"c"]


def test_tar_shards_may_be_named_for_their_splits():
    for n, name in enumerate(["train-00", "train-01", "val-00"]):
        write_tar(f"own/{name}.tar", {f"{n}.jpg": name, f"{n}.txt": TRUE[n]})
    assert [len(images) for images in read().splits.values()] == [2, 1, 0]
