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


def starred_and_covered(seeds, of_seed, gap=0.0, of_method=0.0, trials=400):
    """An image's score is its own, plus its seed's luck, plus noise, and a method's way with it."""
    rng, starred, covered = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        images = rng.normal(0.5, 0.3, 100)
        methods = (images + shift + rng.normal(0, of_method, 100) for shift in (0, gap))
        groups = [
            [x + rng.normal(0, of_seed) + rng.normal(0, 0.2, 100) for _ in range(count)]
            for x, count in zip(methods, seeds, strict=True)
        ]
        found = bootstrap([[Statistics(100, None, added={"x": x}) for x in y] for y in groups], 100)
        starred += found[1]["x"].p < 0.05
        covered += found[0]["x"].interval[0] < 0.5 < found[0]["x"].interval[1]
    return starred / trials, covered / trials


@pytest.mark.parametrize(
    ("seeds", "of_seed", "of_method"),
    [((2, 2), 0, 0), ((2, 2), 0.04, 0), ((3, 3), 0.1, 0), ((3, 1), 0.04, 0), ((3, 3), 0.01, 0.2)],
)
def test_seeds_of_one_config_are_starred_at_about_the_nominal_rate(seeds, of_seed, of_method):
    starred, covered = starred_and_covered(seeds, of_seed, of_method=of_method)
    assert 0.02 <= starred <= 0.08 and covered >= 0.88


def test_a_real_gap_is_found_and_single_seeds_mislead():
    assert starred_and_covered((3, 3), 0.02, gap=0.15, trials=50)[0] > 0.9
    assert starred_and_covered((1, 1), 0.04, trials=100)[0] > 0.25
