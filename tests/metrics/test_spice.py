"""SPICE's real jar does the scoring here. Only its parser is replaced: see SpiceParser.java."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from phicap.metrics import SPICE_SCORES, corenlp, spice
from phicap.metrics.scores import Scorer
from tests.helpers import contents, needs_java, run_cli

HOME = Path(spice.wrapper.__file__).parent
# 3 of the caption's 4 tuples are among the 6 of its references. Then 1 of 2, among 2.
CAPTIONS = ["dog red and ball small", "sofa big"]
REFERENCES = [["dog red and dog ball chase", "dog two and ball big"], ["couch and cat"]]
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


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Laid out as Stanford's, but holding the stand-in and the tokenizer's older CoreNLP."""
    folder = tmp_path_factory.mktemp("corenlp")
    older = next((HOME.parent / "tokenizer").glob("*.jar"))
    # A runtime without `javac` still has the compiler's module.
    compiler = ["javac"] if shutil.which("javac") else ["java", "com.sun.tools.javac.Main"]
    source = Path(__file__).with_name("SpiceParser.java")
    path = os.pathsep.join(map(str, [HOME / "spice-1.0.jar", older]))
    subprocess.run([*compiler, "-cp", path, "-d", folder, source], check=True)
    with ZipFile(folder / "parser.jar", "w") as jar:
        jar.write(folder / "edu/anu/spice/SpiceParser.class", "edu/anu/spice/SpiceParser.class")
    with ZipFile(folder / "corenlp.zip", "w") as whole:
        for file, name in zip([older, folder / "parser.jar"], corenlp.JARS, strict=True):
            whole.write(file, f"{corenlp.RELEASE}/{name}")
    return folder / "corenlp.zip"


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    """pycocoevalcap as installed, below a path with a space. No test goes online or runs METEOR."""
    folder = tmp_path / "my packages"
    (folder / "lib").mkdir(parents=True)
    for jar in HOME.glob("**/*.jar"):
        if jar.name not in corenlp.JARS:
            shutil.copy(jar, folder / jar.relative_to(HOME))
    monkeypatch.setattr(spice.wrapper, "__file__", str(folder / "spice.py"))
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


@needs_java
def test_spice_and_its_sub_scores_equal_those_worked_by_hand(archive, packages, monkeypatch):
    before = contents(packages)
    with monkeypatch.context() as patch:
        patch.setattr(corenlp, "URL", archive.as_uri())
        (scores,) = score("score", "--json").lines
    assert {name: scores[name] for name in SPICE_SCORES} == pytest.approx(EXPECTED)
    assert contents(packages) == before
    # Now from the cache.
    assert "55.0  (precision 62.5, recall 50.0, object 83.3," in score("score").out
    assert "SPICE" in score("compare").out


def test_a_sub_score_that_no_reference_has_is_null(monkeypatch):
    found = np.array([[0.5] * 8 + [np.nan], [0.25] * 7 + [np.nan] * 2])
    monkeypatch.setattr("phicap.metrics.scores.spice_scores", lambda *_: found)
    scores = Scorer(REFERENCES).scores(CAPTIONS, spice=True)
    assert (scores["spice"], scores["spice_color"], scores["spice_cardinality"]) == (37.5, 50, None)


def test_pycocoevalcaps_own_download_is_used(packages):
    for name in corenlp.JARS:
        (packages / "lib" / name).touch()
    assert {jar.parent for jar in corenlp.corenlp_jars(packages / "lib")} == {packages / "lib"}


@pytest.mark.parametrize(
    ("script", "downloads", "cause"),
    [
        ("exit 0", False, "Put stanford-corenlp-3.6.0.jar and"),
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
