import json
import os
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from phicap.metrics import SPICE_SCORES, spice
from phicap.metrics.scores import Scorer
from phicap.utils import corenlp
from phicap.utils.files import cache_folder
from tests.corenlp import link_jars, needs_corenlp
from tests.helpers import SHARED, contents, needs_shared, run_cli

HOME = corenlp.SPICE_HOME
# The first caption has four tuples: dog, ball, red dog and small ball. Three are among the six of
# its references, which add: big ball, two dogs, and dog with ball. The second has 1 of 2, among 2.
CAPTIONS = ["a red dog and a small ball", "a big sofa"]
REFERENCES = [["a red dog with a ball", "two dogs and a big ball"], ["a couch and a cat"]]
EXPECTED = {
    "spice": (60 + 50) / 2,
    "spice_precision": (75 + 50) / 2,
    "spice_recall": 50,
    "spice_object": (100 + 200 / 3) / 2,
    # The second image's references have none of these, so it does not count.
    "spice_relation": 0,
    "spice_attribute": 40,
    "spice_size": 0,
    "spice_color": 100,
    "spice_cardinality": 0,
}
# These are from pycocoevalcap's own wrapper under Java 8, in the order of `SPICE_SCORES`.
TANTI_INIT = [13.2085, 36.1574, 8.2805, 26.6903, 2.6938, 7.2440, 6.1234, 13.4006, 4.1943]


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    """pycocoevalcap as installed, below a path with a space. No test goes online or runs METEOR."""
    folder = tmp_path / "my packages"
    (folder / "lib").mkdir(parents=True)
    for jar in HOME.glob("**/*.jar"):
        if jar.name not in corenlp.JARS:
            (folder / jar.relative_to(HOME)).symlink_to(jar)
    monkeypatch.setattr(corenlp, "SPICE_HOME", folder)
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setattr(corenlp, "URL", (tmp_path / "missing.zip").as_uri())
    monkeypatch.setattr(
        "phicap.metrics.scores.meteor_counts", lambda texts, _: np.ones((len(texts), 23))
    )
    return folder


def score(*options):
    references = [
        {"image_id": image, "caption": text}
        for image, texts in enumerate(REFERENCES)
        for text in texts
    ]
    images = [{"id": image, "file_name": f"{image}.jpg"} for image in range(2)]
    Path("refs.json").write_text(json.dumps({"images": images, "annotations": references}))
    results = [{"image_id": image, "caption": text} for image, text in enumerate(CAPTIONS)]
    Path("ours.json").write_text(json.dumps(results))
    return run_cli(*options, "ours.json", "--references", "refs.json", "--spice", java=True)


@needs_corenlp
def test_spice_equals_the_scores_worked_by_hand_and_then_reuses_the_references_parses(packages):
    link_jars()
    before = contents(packages)
    (scores,) = score("score", "--json").lines
    assert {name: scores[name] for name in SPICE_SCORES} == pytest.approx(EXPECTED)
    assert contents(packages) == before

    # If the cache is read, a cat that is taken out of it is no longer missed in the caption.
    (cached,) = cache_folder("spice").iterdir()
    cached.write_text(json.dumps(json.loads(cached.read_text()) | {REFERENCES[1][0]: [["couch"]]}))
    assert "(precision 62.5, recall 75.0, object 100.0," in score("score").out


@needs_corenlp
@needs_shared
def test_spice_equals_pycocoevalcaps_on_a_published_system():
    link_jars()
    data = ["data=flickr8k", f"data.root={SHARED / 'flickr8k'}"]
    results = SHARED / "scores/tanti-init.json"
    (scores,) = run_cli("score", results, *data, "--spice", "--json", java=True).lines
    assert [scores[name] for name in SPICE_SCORES] == pytest.approx(TANTI_INIT, abs=1e-4)


def test_stanfords_archive_is_unpacked_into_the_cache(tmp_path, monkeypatch):
    with ZipFile("corenlp.zip", "w") as archive:
        for name in corenlp.JARS:
            archive.writestr(f"{corenlp.RELEASE}/{name}", name)
    monkeypatch.setattr(corenlp, "URL", (tmp_path / "corenlp.zip").as_uri())
    assert tuple(jar.read_text() for jar in corenlp.corenlp_jars()) == corenlp.JARS


def test_a_sub_score_that_no_reference_has_is_null(monkeypatch):
    found = np.array([[0.5] * 8 + [np.nan], [0.25] * 7 + [np.nan] * 2])
    monkeypatch.setattr("phicap.metrics.scores.spice_scores", lambda *_: found)
    scores = Scorer(REFERENCES).scores(CAPTIONS, spice=True)
    assert (scores["spice"], scores["spice_color"], scores["spice_cardinality"]) == (37.5, 50, None)


def test_pycocoevalcaps_own_download_is_used(packages):
    for name in corenlp.JARS:
        (packages / "lib" / name).touch()
    assert {jar.parent for jar in corenlp.corenlp_jars()} == {packages / "lib"}


@pytest.mark.parametrize(
    ("script", "downloads", "cause"),
    [
        ("exit 0", False, "put stanford-corenlp-3.6.0.jar and"),
        ("exit 0", True, "Java failed: it wrote no scores"),
        (
            r"printf 'Parsing\njava.lang.OutOfMemoryError: heap\n\tat a.B\n' >&2; exit 1",
            True,
            "Java failed: java.lang.OutOfMemoryError: heap.",
        ),
        ('[ "$1" = --version ] || /bin/sleep 600; exit', True, "no answer in 1 seconds"),
    ],
)
def test_a_failure_costs_only_spice(script, downloads, cause, packages, tmp_path, monkeypatch):
    Path("java").write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\n{script}\n")
    Path("java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(spice, "START_SECONDS", 1)
    monkeypatch.setattr(spice, "SECONDS_PER_CAPTION", 0)
    for name in corenlp.JARS if downloads else []:
        (packages / "lib" / name).touch()
    result = score("score", "--json")
    (scores,) = result.lines
    assert result.status == 0 and scores["bleu_1"] > 0
    assert [scores[name] for name in SPICE_SCORES] == [None] * 9
    assert "SPICE was not computed" in result.err and cause in result.err
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_a_caption_that_systems_share_is_scored_once_for_each_image(monkeypatch):
    def lengths(captions, references):
        scored.extend(captions)
        return np.array([[len(x), len(y)] for x, y in zip(captions, references, strict=True)])

    scored = []
    monkeypatch.setattr(spice, "_run_spice", lengths)
    scores = spice.spice_scores(["a", "a", "a", "bb"], [["x"], ["x", "y"]] * 2)
    assert scored == ["a", "a", "bb"] and scores.tolist() == [[1, 1], [1, 2], [1, 1], [2, 2]]
