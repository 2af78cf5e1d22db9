import math

import numpy as np
import pytest
import torch
from scipy import sparse

from phicap.chunking.pair import Pair
from phicap.inputs.batch import feature_column
from phicap.swell import phrase_list, share_regression
from phicap.swell.calibration import Calibration
from phicap.swell.phrase_list import PhraseList, commonest_phrases, long_phrases, terms_of
from phicap.swell.share_regression import RegressionFit


def pair(text):
    """Underscores join the words of a noun phrase."""
    return Pair(tuple(tuple(unit.split("_")) for unit in text.split()))


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        (
            "a_man is riding a_horse on the_beach",
            {"a man", "a man riding", "a man riding a horse", "a horse", "the beach"}
            | {"a horse on the beach"},
        ),
        ("people walking near each_other", {"people walking"}),
        (
            "a_very_big_old_brown_dog sits on a_couch",
            {"a very big old brown dog", "a couch"} | {"a very big old brown dog sits"},
        ),
        (
            "a_man on a_tennis_court playing tennis while a_dog waits",
            {"a man", "a man on a tennis court", "a tennis court", "a dog", "a dog waits"},
        ),
        ("", set()),
    ],
)
def test_phrases_carry_actions_and_relations(caption, expected):
    assert {text for text, _ in long_phrases(pair(caption), 8)} == expected


def test_a_phrase_that_only_one_photo_has_is_never_proposed():
    first = [pair("a_dog chases a_ball"), pair("a_dog chases a_ball")]
    found = commonest_phrases([first, [pair("a_dog sleeps")]], most=10, max_length=8)
    assert found == ({"a dog": ("a dog",)}, {"a dog"})


def test_a_barred_phrase_is_not_chosen_even_if_no_other_is_left():
    phrases = PhraseList({"a dog": ["a dog"], "a cat": ["a cat"]})
    places, confidences = phrases.choose(torch.ones(2, len(phrases.terms)), 5, [[0], []])
    assert places[0, 0] == 1 and confidences.tolist() == [[1, 0], [1, 1]]


def test_a_share_counts_captions_and_not_mentions():
    phrases = PhraseList({"a dog": ["a dog"], "a cat": ["a cat"]})
    shares = phrases.shares([pair("a_dog and a_dog"), pair("the_dog"), pair("a_bird")])
    assert shares == {phrases.terms["dog"]: 2 / 3, phrases.terms["a dog"]: 1 / 3}


@pytest.mark.parametrize("seed", range(5))
def test_the_choice_of_phrases_is_the_greedy_rule_written_out(seed):
    texts = ["a dog", "a brown dog", "a dog running", "the grass", "a dog on the grass", "a ball"]
    phrases = PhraseList({text: [text] for text in texts})
    shares = torch.rand(3, len(phrases.terms), generator=torch.Generator().manual_seed(seed))
    chosen = phrases.choose(shares, 10)

    for row, places, confidences in zip(shares.tolist(), *chosen, strict=True):
        logs = {
            text: [
                math.log(max(row[phrases.terms[term]], phrase_list.LEAST_SHARE))
                for term in terms_of(text.split())
            ]
            for text in texts
        }
        said, left = [], list(texts)
        for place, confidence in zip(places, confidences, strict=True):
            scores = {}
            for text in left:
                words = [word for word in text.split() if word not in ("a", "the", "on")]
                cost = phrase_list.REPEAT_COST * np.mean([said.count(word) for word in words])
                bonus = phrase_list.BONUS_PER_TERM * len(logs[text])
                scores[text] = np.mean(logs[text]) + bonus - cost
            best = max(scores, key=scores.get)
            assert texts[place] == best
            assert confidence == pytest.approx(math.exp(np.mean(logs[best])), rel=1e-4)
            left.remove(best)
            said += best.split()
        assert not left


def problem(photos=40, terms=7):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(photos, 6)).astype(np.float32)
    shares = (rng.random((photos, terms)) * (rng.random((photos, terms)) < 0.5)).astype(np.float32)
    return features, shares


def fitted(features, shares, landmarks=100, earlier=None):
    column = feature_column(features, np.arange(len(features)))
    no_text = sparse.csr_array((0, shares.shape[1]), dtype=np.float32)
    return RegressionFit(column, sparse.csr_array(shares), no_text, landmarks, 0.5, earlier)


def kernel_ridge(features, shares, rows):
    """What textbook kernel ridge regression, fitted on `rows`, predicts of all photos."""
    directions = features - features.mean(0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    kernel = np.exp(share_regression.SHARPNESS * (directions @ directions.T - 1))
    among = kernel[np.ix_(rows, rows)] + 0.5 * np.eye(len(rows))
    return kernel[:, rows] @ np.linalg.solve(among, shares[rows])


def test_with_every_photo_as_a_landmark_it_is_kernel_ridge_regression(monkeypatch):
    monkeypatch.setattr(share_regression, "PHOTOS_PER_BATCH", 16)
    features, shares = problem()
    fit = fitted(features, shares)
    predicted = fit.regression.shares(torch.from_numpy(features))
    np.testing.assert_allclose(predicted, kernel_ridge(features, shares, range(40)), atol=2e-3)

    for photo, left_out in enumerate(torch.cat(list(fit.left_out(range(40))))):
        others = [row for row in range(40) if row != photo]
        expected = kernel_ridge(features, shares, others)[photo]
        np.testing.assert_allclose(left_out, expected, atol=2e-3)


@pytest.mark.parametrize("landmarks", [9, 100])
def test_a_training_photos_own_captions_do_not_change_its_shares(landmarks):
    features, shares = problem()
    before = torch.cat(list(fitted(features, shares, landmarks).left_out(range(40))))
    shares[0] = 1 - shares[0]
    fit = fitted(features, shares, landmarks)
    after = torch.cat(list(fit.left_out(range(40))))
    torch.testing.assert_close(after[0], before[0], atol=1e-4, rtol=0)
    assert (after[1:] - before[1:]).abs().max() > 0.01
    assert len(fit.regression.landmarks_LD) == min(landmarks, 40)


def test_fine_tuning_adds_nothing_where_the_parent_is_right():
    features, _ = problem()

    def parent(features_BD):
        return features_BD.sigmoid()

    shares = parent(torch.from_numpy(features))
    fit = fitted(features, shares.numpy(), earlier=parent)
    assert fit.regression.shares(torch.from_numpy(features)).abs().max() < 1e-5
    torch.testing.assert_close(torch.cat(list(fit.left_out(range(40)))), shares)


def test_copies_of_one_photo_give_finite_shares():
    features, shares = problem()
    fit = fitted(np.ones_like(features), shares)
    assert torch.cat(list(fit.left_out(range(40)))).isfinite().all()


def test_calibration_learns_that_a_common_terms_raw_share_is_too_high():
    torch.manual_seed(0)
    usual = torch.tensor([0.2, 0.001])
    raw = 0.02 + 0.5 * torch.rand(8000, 2)
    chances = (raw.logit() + torch.tensor([-1.5, 1.0])).sigmoid()
    calibration = Calibration.fit(raw, chances.bernoulli(), usual)
    assert (calibration(raw) - chances).abs().mean() < 0.015
    assert not calibration(torch.tensor([[-0.1, 0.001]])).any()
    nothing_known = Calibration.fit(0 * raw, chances, usual)
    torch.testing.assert_close(nothing_known(raw), raw)
