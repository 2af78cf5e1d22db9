import numpy as np
import pytest

from phicap.metrics.scores import Scorer
from phicap.metrics.significance import bootstrap
from phicap.metrics.statistics import Overlaps, Statistics
from tests.metrics.awkward import awkward_captions


def system(per_image):
    images = len(per_image)
    return Statistics(images, Overlaps(np.ones((images, 9)), None, per_image, per_image))


def test_a_samples_scores_are_those_of_the_images_drawn():
    texts = list(awkward_captions(40, seed=2))
    captions, references = texts[:20], [[text] for text in texts[20:]]
    drawn = np.random.default_rng(0).integers(20, size=20)
    (whole,) = Scorer(references).statistics([captions], meteor=False)
    sampled = whole.sample_scores(np.bincount(drawn, minlength=20)[None].astype(float))
    scorer = Scorer([references[i] for i in drawn])
    direct = scorer.statistics([[captions[i] for i in drawn]], meteor=False)[0].scores()
    for name in ("bleu_1", "bleu_4", "bleu_2_no_bp", "rouge_l"):
        assert sampled[name][0] == pytest.approx(direct[name])


def test_intervals_and_p_values_agree_with_the_normal_approximation():
    rng = np.random.default_rng(0)
    first, noise = rng.normal(0.5, 0.3, 1000), rng.normal(0, 0.1, 1000)
    # A paired z of 1.96, far too small to see without pairing.
    second = first + noise - noise.mean() + 1.96 * noise.std() / 1000**0.5
    base, other, same = (
        e["cider"] for e in bootstrap([[system(x)] for x in (first, second, first)], 4050)
    )
    half = 100 * 1.96 * first.std() / 1000**0.5
    assert base.interval == pytest.approx((base.mean - half, base.mean + half), abs=0.1 * half)
    assert (base.p, other.p, same.p) == (None, pytest.approx(0.05, abs=0.012), 1)


def test_seeds_give_a_mean_and_a_sample_deviation():
    (estimates,) = bootstrap([[system(np.full(5, score)) for score in (0.1, 0.2, 0.6)]], 100)
    assert (estimates["cider"].mean, estimates["cider"].std) == pytest.approx((30, 700**0.5))
