import json
import math
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from phicap import Caption, Captioner
from phicap.decoding.consensus import Highest, Neighbours
from phicap.decoding.consensus_regression import Regression
from tests.helpers import TINY, few_scenes, run_cli


def cider(text, references, corpus):
    """Vedantam et al.'s equations 1 to 3, times 10, with an n-gram matched once at most."""

    def grams(text, n):
        return Counter(zip(*(text.split()[at:] for at in range(n)), strict=False))

    def vector(text, n):
        found = {
            gram: count * math.log(len(corpus) / max(1, images_with(gram)))
            for gram, count in grams(text, n).items()
        }
        length = math.hypot(*found.values()) or 1
        return {x: y / grams(text, n)[x] / length for x, y in found.items()}

    def images_with(gram):
        return sum(any(gram in grams(x, len(gram)) for x in texts) for texts in corpus)

    pairs = [(vector(text, n), vector(x, n)) for x in references for n in (1, 2, 3, 4)]
    return 10 * np.mean([sum(a[x] * b.get(x, 0) for x in a) for a, b in pairs])


@pytest.mark.parametrize("seed", range(5))
def test_agreement_is_the_weighted_mean_of_cider(seed):
    rng = random.Random(seed)

    def texts(count, words):
        return [" ".join(rng.choices(words, k=rng.randint(0, 7))) for _ in range(count)]

    corpus, ours = [texts(rng.randint(1, 3), "abcde") for _ in range(6)], texts(5, "abcdz")
    found = Neighbours(torch.randn(6, 3), corpus).agreement(
        ours, np.array([4, 1]), np.array([0.7, 0.3])
    )
    plain = [0.7 * cider(x, corpus[4], corpus) + 0.3 * cider(x, corpus[1], corpus) for x in ours]
    assert found == pytest.approx(plain) and any(plain)


def test_copies_of_a_neighbour_count_for_less_than_as_many_others():
    features, texts = torch.eye(3)[[0, 0, 0, 0, 1]], [["a"]] * 4 + [["b"]]
    shares = Neighbours(features, texts)._shares(torch.zeros(5), torch.arange(5))
    assert shares.sum() == pytest.approx(1) and shares[4] > 2 * shares[0] > 0


def test_the_nearest_images_captions_win_once_they_outweigh_the_score():
    features = torch.tensor([[1.0, 0, 5], [0, 1, 5]])
    neighbours = Neighbours(features, [["A black dog."], ["A red car."]])
    beam = [Caption(x, -at, x) for at, x in enumerate(["a tree", "a red car", "a black dog"])]
    for weight, firsts in ((0.01, ["a tree"] * 2), (4, ["a black dog", "a red car"])):
        assert [next(x).text for x in neighbours.rerank(features, [beam] * 2, weight)] == firsts


def test_any_run_takes_consensus_and_then_captions_without_its_data(run):
    photos, on = [image.path for image in few_scenes().splits["val"]], "search.consensus=4"
    assert "phicap eval" in run_cli("caption", photos[0], "--run", run, on).err
    other = run_cli("train", *TINY, "data.scenes.seed=1", on, "run_dir=other")
    assert other.status == 0 and Path("other/neighbours.safetensors").exists()

    assert run_cli("eval", run, "--split=val", on).status == 0
    plain, reranked = (
        [x["caption"] for x in json.loads(Path(run, f"captions-val{name}.json").read_text())]
        for name in ("", "-consensus=4.0")
    )
    captioner = Captioner.load(shutil.move(run, "moved"), {"search.consensus": 4})
    assert [x.text for x in captioner.caption(photos)] == reranked != plain
    Path("moved/neighbours.safetensors").write_bytes(b"x")
    assert "damaged" in run_cli("caption", photos[0], "--run=moved", on).err


def test_a_regression_ranks_as_neighbours_do_and_keeps_no_ngram_of_one_image():
    torch.manual_seed(0)
    texts = ["a black dog", "a red car", "two tall trees"]
    captions = [[f"{texts[at % 3]} secret{at}"] for at in range(60)]
    stored = Regression.fit(
        Neighbours(torch.eye(3).repeat(20, 1) + torch.rand(60, 3) / 9, captions)
    )
    agreements = Regression(stored).agreements(torch.eye(3), [texts] * 3)
    assert [x.argmax() for x in agreements] == [0, 1, 2]
    assert b"secret" not in stored["ngrams"].numpy().tobytes()


def test_a_word_penalty_favours_the_shorter_of_two_like_captions():
    neighbours = Neighbours(torch.eye(2), [["A dog."], ["A car."]])
    beam = [Caption("tall green trees", -1, ""), Caption("trees", -1.1, "")]
    firsts = [next(next(neighbours.rerank(torch.eye(2)[:1], [beam], 1, x))) for x in (0.04, 0.06)]
    assert firsts == beam


def test_of_two_consensuses_each_text_gets_the_credit_of_the_one_that_knows_it():
    features = torch.eye(3)
    dogs = Neighbours(features, [["brown dog"], ["tall tree"], ["old boat"]])
    kelpies = Neighbours(features, [["red kelpie"], ["tall tree"], ["old boat"]])
    texts = [["brown dog", "red kelpie", "blue car"]]
    (both,), (dog,), (kelpie,) = (
        each.agreements(features[:1], texts) for each in (Highest([dogs, kelpies]), dogs, kelpies)
    )
    assert both.tolist() == [dog[0], kelpie[1], 0] and min(both[:2]) > 0
