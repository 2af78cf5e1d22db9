import io
import json
from pathlib import Path

import pytest

import phicap
from phicap.metrics import chair
from tests.helpers import SHARED, few_scenes, needs_shared, run_cli

WORDS = "person, man, woman, baby\ndog, puppy\nhot dog\nchair, seat\ntoilet\nbus\nskis, ski\n"
CLASSES = ["person", "dog", "hot dog", "chair", "toilet", "bus"]


def write_instances(path, shown):
    content = {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(shown)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(CLASSES)],
        "annotations": [
            {"image_id": at, "category_id": CLASSES.index(name)}
            for at, names in enumerate(shown.values())
            for name in names
        ],
    }
    Path(path).write_text(json.dumps(content))


def score(captions, shown, references=None, words=WORDS, **options):
    write_instances("instances.json", shown)
    Path("words.txt").write_text(words)
    references = references or dict.fromkeys(captions, "something")
    options = {"instances": "instances.json", "synonyms": "words.txt", **options}
    found = phicap.score(captions, references, meteor=False, **options)
    return found["chair_s"], found["chair_i"]


@needs_shared
def test_llavas_published_scores():
    folder = SHARED / "chair"
    result = run_cli(
        *("score", folder / "llava-beam5.jsonl", "--references", folder / "captions.json"),
        *(
            "--instances",
            folder / "instances.json",
            "--synonyms",
            folder / "synonyms.txt",
            "--json",
        ),
    )
    (found,) = result.lines
    assert (found["chair_s"], found["chair_i"]) == pytest.approx((48.8, 13.9), abs=0.25)


@pytest.mark.parametrize(
    ("caption", "shown", "expected"),
    [
        ("Two MEN and their puppies.", ["person"], (100, 50)),
        ("a man with hot dogs", ["person", "hot dog"], (0, 0)),
        ("it is hot, dog", ["hot dog"], (100, 100)),
        ("a baby dog", ["dog"], (0, 0)),
        ("a toilet with its seat up", ["toilet"], (0, 0)),
        ("buses under blue skies", ["bus"], (0, 0)),
        ("nothing at all", [], (0, 0)),
    ],
)
def test_which_words_name_objects(caption, shown, expected):
    assert score({"a.jpg": caption}, {"a.jpg": shown}) == expected


def test_an_object_that_a_reference_names_is_present_and_mentions_are_pooled():
    captions = {"a.jpg": "a dog", "b.jpg": "a dog, a dog and a bus"}
    shown, references = {"a.jpg": [], "b.jpg": ["bus"]}, {"a.jpg": "a puppy", "b.jpg": "a road"}
    assert score(captions, shown, references) == (50, 50)


def test_a_word_list_as_a_spreadsheet_saves_it():
    saved = "\ufeff" + WORDS.upper().replace(", ", ";").replace("\n", ";;\r\n\r\n")
    assert score({"a.jpg": "a man and a puppy"}, {"a.jpg": ["dog"]}, words=saved) == (100, 50)


@pytest.mark.parametrize(
    ("shown", "options", "message"),
    [
        ({"b.jpg": []}, {}, "lacks 1 of the 1 images: a.jpg"),
        ({"a.jpg": ["bus"]}, {"words": "dog"}, "no words for these classes: bus"),
        ({"a.jpg": []}, {"instances": ()}, "add --instances"),
    ],
)
def test_what_is_missing_is_named(shown, options, message):
    with pytest.raises(phicap.PhicapError, match=message):
        score({"a.jpg": "a dog"}, shown, **options)


def test_the_word_list_is_downloaded_once_and_only_if_it_is_the_pinned_one(
    empty_cache, monkeypatch
):
    served = [b"dog", WORDS.encode()]
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: io.BytesIO(served.pop(0)))
    monkeypatch.setattr(chair, "CHECKSUM", chair.hashlib.sha256(served[1]).hexdigest()[:8])
    with pytest.raises(phicap.PhicapError, match="--synonyms FILE"):
        score({"a.jpg": "a dog"}, {"a.jpg": []}, synonyms=None)
    for _ in range(2):
        assert score({"a.jpg": "a dog"}, {"a.jpg": []}, synonyms=None) == (100, 100)


def test_eval_and_compare_agree_and_give_an_interval(run):
    write_instances("instances.json", {x.name: [] for x in few_scenes().splits["val"]})
    Path("words.txt").write_text("dog, circle\nbus, square\nchair, triangle\ntoilet, red")
    files = ["--instances", "instances.json", "--synonyms", "words.txt", "--split", "val", "--json"]
    (scores,) = run_cli("eval", run, *files).lines
    (table,) = run_cli("compare", run, *files).lines
    estimate = table["rows"][0]["scores"]["chair_s"]
    assert estimate["interval"][0] < estimate["mean"] == scores["chair_s"] < estimate["interval"][1]
    assert "|chair:" in scores["signature"] and table["signature"] == scores["signature"]
