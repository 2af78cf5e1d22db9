import os
import shlex
from pathlib import Path

import pytest

from phicap.chunking.chunkers.corenlp import CoreNLPChunker, CoreNLPSettings
from phicap.chunking.relations import Triplet, linked_spans
from phicap.errors import PhicapError
from phicap.text.tokens import tokenize
from phicap.utils import corenlp
from tests.corenlp import link_jars, needs_corenlp
from tests.helpers import TINY, run_cli

# Section V-B, with its mistakes. For its other two sentences, the parser gives other phrases.
DEPENDENCY = {
    "A man in a blue shirt standing in a garden.": "a man, a blue shirt standing, a garden",
    "Two men look toward the camera, while the one in front points his index finger.": (
        "two men, the camera, the one, front points, his index finger"
    ),
    "Two men and a woman on chairs outside near water.": "two men, a woman, near water",
    "Two snow covered benches sit in a snow covered field.": "two snow, a snow covered field",
    "A bird washes itself in a body of water.": "a bird, a body of water",
    "A lunch box is full of a variety of foods.": "a lunch box, full of a variety of foods",
    "A group of men and women walk down the center of a tree-lined street.": (
        "a group of men and women, the center of a tree lined street"
    ),
}
CONSTITUENCY = {
    "A man in a blue shirt standing in a garden.": "a man, a blue shirt standing, a garden",
    "Two men and a woman on chairs outside near water.": "two men, a woman, near water",
    "Two snow covered benches sit in a snow covered field.": "two snow, a snow",
    "A red truck speeds down a tree lined street.": "a red truck, a tree",
    "A bird washes itself in a body of water.": "a bird, a body",
}
ODD = {
    "": "",
    "q": "",
    "\u200b": "",
    "😀😀 A big dog\nsleeps\r\non\u2028the sofa.": "a big dog, the sofa",
    "A dog runs. Two red cars wait.": "a dog, two red cars",
    "cafe\u0301 : a nai\u0308ve girl eats 1 1/2 big apples": "a naïve girl, 1 1 2 big apples",
    "𠀀𠀀 is near a cat.": "a cat",
}


def chunker_for(parse):
    return CoreNLPChunker(CoreNLPSettings(name="corenlp", parse=parse))


@pytest.fixture(scope="module")
def chunkers(private_cache):
    link_jars()
    return {parse: chunker_for(parse) for parse in ("dependency", "constituency")}


def phrases(chunker, captions):
    pairs = chunker.chunk(list(captions))
    assert [pair.tokens for pair in pairs] == list(map(tokenize, captions))
    return {text: ", ".join(pair.phrases) for text, pair in zip(captions, pairs, strict=True)}


@needs_corenlp
def test_the_papers_own_phrases(chunkers):
    assert phrases(chunkers["dependency"], DEPENDENCY) == DEPENDENCY
    assert phrases(chunkers["constituency"], CONSTITUENCY) == CONSTITUENCY


@needs_corenlp
@pytest.mark.parametrize("parse", ["dependency", "constituency"])
def test_odd_captions_keep_their_places(chunkers, parse):
    assert phrases(chunkers[parse], ODD) == ODD


@needs_corenlp
def test_a_sentence_too_long_for_the_constituency_parser_is_refused(chunkers):
    with pytest.raises(PhicapError, match="has 400 words"):
        chunkers["constituency"].chunk(["a dog " * 200])


@needs_corenlp
def test_a_paper_preset_trains_on_it():
    link_jars()
    keys = ["experiment=paper_flickr8k", "data=scenes", "encoder=pixels", "model.refine=false"]
    result = run_cli("train", *keys, *TINY, "train.epochs=1", "run_dir=run", java=True)
    assert result.status == 0, result.err
    assert "name: corenlp" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("sentence", "triplets", "expected"),
    [
        ("a dimly lit/VBN room", "det 3 0, advmod 2 1, amod 3 2", [(0, 4)]),
        ("a dog runs fast", "det 1 0, nsubj 2 1, advmod 2 3", [(0, 2)]),
        ("picks up toys", "compound:prt 0 1, dobj 0 2", []),
        ("red and blue kites and dogs", "amod 3 0, cc 0 1, amod 3 2, conj:and 3 5", [(0, 4)]),
        ("in front of the car", "case 4 0, mwe 0 1, mwe 0 2, det 4 3", [(3, 5)]),
        ("a pile here of toys", "det 1 0, case 4 3, nmod:of 1 4", [(0, 2), (3, 5)]),
        ("the dog 's ball", "det 1 0, case 1 2, nmod:poss 3 1", [(0, 4)]),
    ],
)
def test_only_the_selected_relations_link_words(sentence, triplets, expected):
    words, _, tags = zip(*(word.partition("/") for word in sentence.split()), strict=True)
    edges = (edge.split() for edge in triplets.split(","))
    given = [Triplet(name, int(governor), int(dependent)) for name, governor, dependent in edges]
    assert linked_spans(words, tags, given) == expected


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes a shell script the only Java, on a machine that has no jars and is offline."""
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(corenlp, "SPICE_HOME", tmp_path)
    monkeypatch.setattr(corenlp, "URL", (tmp_path / "missing.zip").as_uri())

    def install(script, jars=True):
        Path("java").write_text(f"#!/bin/sh\necho $$ >> {tmp_path}/pids\n{script}\n")
        Path("java").chmod(0o755)
        Path("lib").mkdir()
        for name in corenlp.JARS if jars else ():
            Path("lib", name).touch()

    return install


def test_missing_java_is_named(stand_in):
    result = run_cli("chunk", "chunker=corenlp", "A dog runs.")
    assert result.status == 2 and "no `java` on the PATH" in result.err


def test_missing_jars_are_named_with_the_commands_that_fetch_them(stand_in, tmp_path):
    stand_in("exit 0", jars=False)
    result = run_cli("chunk", "chunker=corenlp", "A dog runs.", java=True)
    commands = [shlex.split(line) for line in result.err.splitlines() if "mvn " in line]
    folder = f"-DoutputDirectory={tmp_path}/my cache/corenlp"
    assert result.status == 2 and [command[-1] for command in commands] == [folder, folder]


def test_a_java_that_dies_is_named(stand_in):
    stand_in("printf 'NLP> NLP> java.lang.OutOfMemoryError: heap\\n' >&2")
    with pytest.raises(PhicapError, match=r"Java failed: java\.lang\.OutOfMemoryError: heap"):
        chunker_for("dependency").chunk(["A dog."])


def test_one_process_serves_all_batches_and_ends_with_the_chunker(stand_in):
    stand_in("""while read line; do echo '{"sentences": []}'; done""")
    chunker = chunker_for("dependency")
    for _ in range(3):
        chunker.chunk(["A dog.", "A cat."])
    (pid,) = map(int, Path("pids").read_text().split())
    os.kill(pid, 0)
    del chunker
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
