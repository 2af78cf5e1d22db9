import json
from pathlib import Path

import pytest

from tests.helpers import SHARED, TINY, few_scenes, needs_shared, run_cli

COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}, {"id": 3}],
    "annotations": [
        {"image_id": 1, "caption": "A dog runs on grass."},
        {"image_id": 2, "caption": "Two cats sleep in a box."},
        {"image_id": 3, "caption": "A cow."},
    ],
}


def write(name, content):
    Path(name).write_text(json.dumps(content))
    return name


def score(ids):
    captions = ["a dog runs on grass", "two cats sleep in a box", "a yak"]
    results = [
        {"image_id": i, "caption": caption} for i, caption in zip(ids, captions, strict=False)
    ]
    return run_cli(
        "score", write("r.json", results), "--references", write("c.json", COCO), "--json"
    )


@pytest.mark.parametrize("ids", [(1, 2), ("1", "2"), ("a.jpg", "b.jpg"), ("a", "b")])
def test_results_match_by_id_or_file_name(ids):
    result = score(ids)
    assert result.status == 0 and result.lines[0]["bleu_4"] == pytest.approx(100)
    assert "2 of the 3 images" in result.err and "CIDEr-D means little" in result.err


def test_a_result_without_a_reference_is_named_and_the_rest_are_scored():
    result = score([1, 2, 99])
    assert (result.status, result.lines[0]["images"]) == (1, 2) and "(1): 99" in result.err


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, "a.jpg"], "more than one caption for: a.jpg"),
        ([7, 8], "No image_id of r.json (7 and 1 more) is in c.json"),
        ([1, None], "r.json, result 2, image_id"),
        ([], "holds no results"),
    ],
)
def test_unusable_results_are_refused(ids, message):
    result = score(ids)
    assert result.status == 2 and message in result.err


def test_score_gives_what_eval_gave(tiny_run):
    results = tiny_run / "captions-val.json"
    (metrics,) = run_cli("score", results, "--references", few_scenes().source, "--json").lines
    assert metrics.pop("without_result") == 0
    assert metrics.items() <= json.loads((tiny_run / "metrics-val.json").read_text()).items()


@needs_shared
def test_real_files():
    coco = SHARED / "samples/coco"
    results, references = (
        coco / "captions_val2014_fakecap_results.json",
        coco / "captions_val2017.json",
    )
    assert "30 of the 48 images" in run_cli("score", results, "--references", references).err
    tokens = SHARED / "flickr8k/Flickr8k_text/Flickr8k.token.txt"
    systems = [SHARED / f"scores/tanti-{name}.json" for name in ("init", "par")]
    (table,) = run_cli("compare", *systems, "--references", tokens, "--json").lines
    ciders = [row["scores"]["cider"]["mean"] for row in table["rows"]]
    assert ciders == pytest.approx([46.6946, 48.0246], abs=1e-4)


def test_compare_groups_a_sweeps_seeds_and_names_what_differs():
    sweep = [*TINY, "train.epochs=1", "model=flat,phi_lstm", "seed=1,2", "run_dir=sweep"]
    assert run_cli("train", "-m", *sweep).status == 0
    (table,) = run_cli("compare", "sweep", "sweep/0", "--json").lines
    assert [row["sources"] for row in table["rows"]] == [
        ["sweep/0", "sweep/1"],
        ["sweep/2", "sweep/3"],
    ]
    assert [row["name"].split()[0] for row in table["rows"]] == ["model=flat", "model=phi_lstm"]
    assert "seed" not in table["rows"][0]["settings"] and "split:val" in table["signature"]
    own = [json.loads(Path(f"sweep/{n}/metrics-val.json").read_text())["cider"] for n in (2, 3)]
    assert table["rows"][1]["scores"]["cider"]["mean"] == pytest.approx(sum(own) / 2)

    record = json.loads(Path("sweep/3/run.json").read_text())
    write("sweep/3/run.json", record | {"finished": False})
    result = run_cli("compare", "sweep")
    assert result.status == 1 and "left out: sweep/3" in result.err and "±" in result.out


def test_compare_refuses_other_images(run):
    assert "--split test" in run_cli("compare", run, "--split", "test").err
    run_cli("eval", run)
    result = run_cli("compare", run, run / "captions-val.json")
    assert result.status == 2 and "0 in common" in result.err


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--markdown", r"| \[a\]\|\<b\>\_1 \& 5%.json | 1 |"),
        ("--latex", r"{[}a{]}\textbar{}\textless{}b\textgreater{}\_1 \& 5\%.json & 1 &"),
    ],
)
def test_names_stay_text_in_tables(flag, expected):
    results = write("[a]|<b>_1 & 5%.json", [{"image_id": 1, "caption": "a dog"}])
    assert expected in run_cli("compare", results, "--references", write("c.json", COCO), flag).out


OWL, FOX = "An owl sits on a post.", "A fox crosses the road."
RESULTS = [{"image_id": "a.jpg", "caption": OWL}, {"image_id": "b.jpg", "caption": FOX}]


@pytest.mark.parametrize("command", ["score", "compare"])
def test_the_data_keys_choose_the_references(command):
    Path("own").mkdir()
    Path("own/c.csv").write_text(f"file_name,truth\na.jpg,{OWL}\nb.jpg,{FOX}\n", "utf-16")
    call, keys = [command, write("r.json", RESULTS)], ["data.encoding=utf-16"]
    result = run_cli(*call, "--references", "own/c.csv", *keys)
    assert result.status == 2 and "data.caption_column" in result.err
    for source in (
        ["--references", "own/c.csv"],
        ["data=custom", "data.root=own"],
        ["data.root=own"],
    ):
        result = run_cli(*call, *source, *keys, "data.caption_column=truth")
        assert "100.0" in result.out and "caption from column 'truth'" in result.err
    assert "data.caption_column?" in run_cli(*call, "data.caption_colum=truth").err


@pytest.mark.parametrize(
    "results",
    [
        {"1": [OWL], "2": [FOX]},
        {"1": OWL, "2": FOX},
        {"annotations": [{"image_id": 1, "caption": OWL}, {"image_id": 2, "caption": FOX}]},
    ],
)
def test_mappings_serve_as_results_and_as_references(results):
    references = write("c.json", {"1": [OWL], "2": [FOX]})
    result = run_cli("score", write("r.json", results), "--references", references, "--json")
    assert result.lines[0]["bleu_4"] == pytest.approx(100) and result.lines[0]["images"] == 2


@pytest.mark.parametrize("count", [1, 12])
def test_captions_own_output_is_scored(tiny_run, count):
    photos = [image.path for image in few_scenes().splits["val"]][:count]
    Path("r.json").write_text(run_cli("caption", *photos, "--run", tiny_run, "--json").out)
    own = write("own.json", json.loads((tiny_run / "captions-val.json").read_text())[:count])
    ours, theirs = (
        run_cli("score", x, "--references", few_scenes().source) for x in ("r.json", own)
    )
    assert ours.status == 0 and ours.out == theirs.out


def test_rejected_and_canned_references_do_not_count():
    flagged = [
        {"image_id": 1, "caption": "A yak.", x: True} for x in ("is_rejected", "is_precanned")
    ]
    results = write("r.json", [{"image_id": 1, "caption": "A yak."}])
    references = write("c.json", COCO | {"annotations": COCO["annotations"] + flagged})
    result = run_cli("score", results, "--references", references, "--json")
    assert (
        result.out == run_cli("score", results, "--references", write("d.json", COCO), "--json").out
    )
    assert "flagged as rejected or canned, which are left out (2)" in result.err


@pytest.mark.parametrize(
    ("reference", "result", "tokenizer", "bleu_1"),
    [
        ("猫が椅子で寝る。", "犬が椅子で寝る。", "characters", 600 / 7),
        ("ಕಪ್ಪು ನಾಯಿ ಓಡುತ್ತಿದೆ", "ಬಿಳಿ ನಾಯಿ ಓಡುತ್ತಿದೆ", "words", 200 / 3),
    ],
)
def test_a_script_that_the_scorer_cannot_cut_is_offered_a_tokenizer(
    reference, result, tokenizer, bleu_1
):
    call = [
        "score",
        write("r.json", {"a.jpg": result}),
        "--references",
        write("c.json", {"a.jpg": reference}),
    ]
    key = f"data.score_tokenizer={tokenizer}"
    assert key in run_cli(*call).err
    served = run_cli(*call, key, "--json")
    assert "score_tokenizer" not in served.err and served.lines[0]["bleu_1"] == pytest.approx(
        bleu_1
    )
    assert f"|tokenizer:{tokenizer}|" in served.lines[0]["signature"]
