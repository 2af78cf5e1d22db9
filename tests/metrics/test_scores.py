import json
import math
import os
import random
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from phicap.metrics import meteor, ptb
from phicap.metrics.ngrams import ReferenceNgrams
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.ptb import ptb_tokenize
from phicap.metrics.rouge import rouge_l
from phicap.metrics.scores import Scorer
from phicap.text.tokens import tokenize
from tests.helpers import SHARED, flickr8k, needs_java, needs_shared
from tests.metrics.awkward import awkward_captions, java_tokenize

# pycocoevalcap 1.2 with its Java tokenizer, from the README of the shared material.
COLUMNS = "bleu_1 bleu_2 bleu_3 bleu_4 meteor rouge_l cider".split()
PUBLISHED = {
    "init": (
        [60.8177, 41.7141, 27.77, 18.5154, 19.3256, 44.1904, 46.6946],
        [79.3, 11.1, 9.98, 295],
    ),
    "par": (
        [61.0498, 42.4829, 28.9441, 19.497, 19.5445, 45.1307, 48.0246],
        [72.3, 10.2, 9.96, 280],
    ),
}


@needs_java
def test_blocks_change_no_score(monkeypatch):
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcde", k=rng.randint(1, 8))) for _ in range(200)]
    references = [texts[at : at + 1 + at % 3] for at in range(50, 200, 3)]
    whole = ReferenceNgrams(references).overlap(texts[:50])
    monkeypatch.setattr("phicap.metrics.ngrams.IMAGES_PER_BLOCK", 7)
    in_blocks = ReferenceNgrams(references).overlap(texts[:50])
    assert (in_blocks.bleu == whole.bleu).all() and (in_blocks.cider == whole.cider).all()


def test_tokens_equal_javas_on_awkward_text(tmp_path):
    captions = list(awkward_captions(5000, seed=0))
    assert [ptb_tokenize(caption) for caption in captions] == java_tokenize(captions, tmp_path)


@needs_java
def test_tokens_equal_javas_on_every_punctuation_mark_and_symbol(tmp_path):
    signs = [x for x in map(chr, range(0x10000)) if unicodedata.category(x)[0] in "PS"]
    places = ["a {0} dog{0}", "red{0}dog {0}{0}", "1{0}2 {0}5 लाल{0}"]
    captions = [place.format(sign) for sign in signs for place in places]
    assert [ptb_tokenize(caption) for caption in captions] == java_tokenize(captions, tmp_path)


@needs_java
@needs_shared
def test_tokens_equal_javas_on_flickr8k_and_the_coco_sample(tmp_path):
    coco = json.loads((SHARED / "samples/coco/captions_val2017.json").read_text())
    captions = [annotation["caption"].replace("\n", " ") for annotation in coco["annotations"]]
    flickr = flickr8k()
    captions += [caption for split in flickr.splits for caption in flickr.captions(split)]
    assert [ptb_tokenize(caption) for caption in captions] == java_tokenize(captions, tmp_path)


def test_plain_words_get_the_tokens_that_the_rules_give(monkeypatch):
    words = [*re.findall("[A-Za-z]+", ptb.FINAL + ptb.MEDIAL + ptb.BEFORE_NUMBER), "cannot", "dog"]
    ends = ["", ".", ",", ". The", ". 5", ", and", " . . .5", ".,", " ,5", "\u00a01/2"]
    captions = [f"A {case(x)}{y}" for x in words for y in ends for case in (str.lower, str.title)]
    captions += awkward_captions(2000, seed=2)
    quickly = list(map(ptb_tokenize, captions))
    monkeypatch.setattr(ptb, "ORDINARY", re.compile("(?!)"))
    assert quickly == list(map(ptb_tokenize, captions))


def texts_of(words):
    return st.lists(st.sampled_from(words), max_size=9).map(" ".join)


IMAGES = st.lists(
    st.tuples(texts_of("abcxy"), st.lists(texts_of(["a", "b", "c", "1\u00a0b"]), min_size=1)),
    min_size=1,
    max_size=6,
)


@given(IMAGES)
def test_each_images_counts_cider_and_rouge_equal_pycocoevalcaps(images):
    captions, references = zip(*images, strict=True)
    assume(any(map(any, references)))
    ngrams = ReferenceNgrams(references)
    found = ngrams.overlap(captions)
    cooked = (cook_test(caption, cook_refs(texts), "closest") for caption, texts in images)
    assert found.bleu.tolist() == [[*x["correct"], *x["guess"], x["reflen"]] for x in cooked]
    pair = dict(enumerate(references)), {at: [caption] for at, caption in enumerate(captions)}
    assert found.cider == pytest.approx(Cider().compute_score(*pair)[1])
    assert [rouge_l(*image) for image in images] == pytest.approx(Rouge().compute_score(*pair)[1])

    chosen = [len(images) - 1, 0, 0]
    again = ngrams.overlap([captions[at] for at in chosen], chosen)
    assert again.cider == pytest.approx(found.cider[chosen])


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\u2028", "\x0b"])
def test_a_line_break_is_a_space(line_break):
    assert ptb_tokenize(f"A man's{line_break}dog.") == "a man 's dog"


@needs_java
@needs_shared
def test_published_systems_get_their_published_scores():
    data, systems = flickr8k(), []
    for name in PUBLISHED:
        results = json.loads((SHARED / f"scores/tanti-{name}.json").read_text())
        by_image = {result["image_id"]: result["caption"] for result in results}
        systems.append([by_image[image.image_id] for image in data.splits["test"]])
    scored = Scorer([image.captions for image in data.splits["test"]]).statistics(systems)
    for captions, statistics, expected in zip(systems, scored, PUBLISHED.values(), strict=True):
        scores = statistics.scores()
        assert [scores[name] for name in COLUMNS] == pytest.approx(expected[0], abs=1e-4)
        figures = novelty(captions, map(tokenize, data.captions("train")))
        assert list(figures.values()) == pytest.approx(expected[1], abs=0.006)


@needs_java
def test_scores_equal_pycocoevalcaps_on_awkward_text_from_a_path_with_a_space(
    tmp_path, monkeypatch
):
    texts = list(awkward_captions(150, seed=1))
    texts[0], texts[3], texts[6] = texts[1], "", "..."  # One is perfect, and two have no words.
    tokenized = java_tokenize(texts, tmp_path)
    references = {n: tokenized[3 * n + 1 : 3 * n + 3] for n in range(50)}
    captions = {n: [tokenized[3 * n]] for n in range(50)}
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dfile.encoding=UTF-8")
    expected = Bleu(4).compute_score(references, captions)[0]
    expected += [m().compute_score(references, captions)[0] for m in (Meteor, Rouge, Cider)]

    copy = shutil.copytree(Path(meteor.wrapper.__file__).parent, tmp_path / "my packages")
    monkeypatch.setattr(meteor.wrapper, "__file__", str(copy / "meteor.py"))
    scores = Scorer([texts[3 * n + 1 : 3 * n + 3] for n in range(50)]).scores(texts[::3])
    assert [scores[name] / 100 for name in COLUMNS] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "no `java` on the PATH"),
        ("echo Out of memory >&2; exit 1", "Java failed: Out of memory"),
        ("read line; echo Error: no good", "Java failed: Error: no good"),
        ("exec /bin/sleep 600", "no answer in 1 seconds"),
        ("/bin/sleep 600; exit", "no answer in 1 seconds"),
    ],
)
def test_a_java_that_is_missing_dies_or_hangs_costs_only_meteor(
    script, cause, tmp_path, monkeypatch
):
    if script:
        Path("java").write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\n{script}\n")
        Path("java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(meteor, "START_SECONDS", 1)
    warnings = []
    monkeypatch.setattr("phicap.metrics.scores.log.warning", lambda *call: warnings.append(call[2]))
    scores = Scorer([["A dog runs fast."]]).scores(["a dog runs fast"])
    assert scores["meteor"] is None and scores["bleu_4"] == pytest.approx(100)
    assert cause in str(warnings[0])
    if script:
        with pytest.raises(ProcessLookupError):
            os.kill(int(Path("pid").read_text()), 0)


def test_novelty():
    figures = novelty(["a dog", "a dog", "a red cat", "cows"], [["a", "dog"], ["a", "cat"]])
    assert figures == {"unique": 75, "seen": 50, "length": 2, "words": 5}


def test_word_use():
    training = [["a", "dog"], ["a", "cat", "sits"], ["a", "cat"], ["a", "cow", "sits"]]
    assert word_use(["A cow, a cat.", "a yak"], training) == {
        "rarest_used": {"cow": 1, "cat": 2, "a": 4},
        "commonest_unused": {"sits": 2, "dog": 1},
    }


def test_bleu_without_the_brevity_penalty_is_the_mean_precision():
    (statistics,) = Scorer([["a b c d e f g h"]]).statistics([["a b c x"]], meteor=False)
    scores = statistics.scores()
    assert scores["bleu_2_no_bp"] == pytest.approx(100 * (3 / 4 * 2 / 3) ** 0.5)
    assert scores["bleu_2"] == pytest.approx(scores["bleu_2_no_bp"] * math.exp(1 - 8 / 4))
