import math
from itertools import product

import pytest
import torch

from phicap import CaptionOptions
from phicap.decoding.beam import Hypothesis
from phicap.models.phi_lstm.candidates import Candidates, above_threshold
from phicap.models.phi_lstm.repeats import banned_after, lacks_a_noun, repeats_a_noun
from phicap.text.vocabulary import Vocabulary
from tests.helpers import FEATURE_WIDTH, batch_of, tiny_model
from tests.models import literal

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def mean(terms):
    return float(sum(terms) / len(terms))


def units_of(caption, vocabulary):
    """Every pair that fits what a result tells its user. Repeated words may leave several."""
    options = [([], caption.text.split(), [phrase.text.split() for phrase in caption.phrases])]
    for last_word in caption.sentence.split():
        options = [
            ([*units, unit], words[len(unit) :], phrases[len(unit) > 1 :])
            for units, words, phrases in options
            for unit in [[last_word], *phrases[:1]]
            if words[: len(unit)] == unit and unit[-1] == last_word
        ]
    return [
        tuple(map(vocabulary.encode, units))
        for units, words, phrases in options
        if not words and not phrases
    ]


def exhaustive(model, image, search):
    """Section IV over every phrase and every sentence. None if the rules allow no sentence."""
    words = model.vocabulary.encode(model.vocabulary.words)
    lengths = range(2, model.settings.longest_phrase + 1)
    scores = {
        phrase: mean(literal.read_words(model.phrase_decoder, image, phrase)[0])
        for length in lengths
        for phrase in product(words, repeat=length)
    }
    kept = [
        phrase
        for phrase, score in scores.items()
        if score >= search.threshold_log2
        or score == max(s for other, s in scores.items() if other[-1] == phrase[-1])
    ]
    shared = {
        "last_word": lambda phrase: phrase[-1],
        "phrase": tuple,
        "nothing": lambda _: object(),
    }
    found = []
    for length in range(1, model.settings.max_length + 1):
        for units in product([(word,) for word in words] + kept, repeat=length):
            used = [shared[search.ban_repeated](unit) for unit in units if len(unit) > 1]
            if len(set(used)) < len(used):
                continue
            terms, outputs = literal.read_caption(model, image, units)
            wanted = [len(unit) > 1 for unit in units] + [False]
            # At the length limit a sentence ends, whatever is indicated.
            limit = model.settings.max_length
            total = float(sum(terms))
            if model.word_indicator:
                total += float(sum(literal.kinds(units, outputs)))
            elif [bool(output > 0) for output in outputs][:limit] != wanted[:limit]:
                continue
            found.append((total / len(terms) ** search.length_exponent, total / len(terms), units))
    return max(found, default=None), scores, kept


@pytest.mark.parametrize(
    ("ban", "exponent"), [("last_word", 1), ("phrase", 1), ("nothing", 1), ("last_word", 1.5)]
)
@pytest.mark.parametrize("word_indicator", [False, True])
def test_a_wide_beam_finds_what_exhaustive_search_finds(ban, exponent, word_indicator):
    sizes = ["model.max_length=3", "model.max_phrase_length=3", "search.bp=50", "search.bs=1000"]
    sizes.append(f"model.word_indicator={word_indicator}")
    with_phrases = 0
    for seed in range(16):
        rules = [f"search.ban_repeated={ban}", f"search.length_exponent={exponent}"]
        model, search = tiny_model(*sizes, *rules, words="a b", seed=seed)
        image = torch.randn(FEATURE_WIDTH)
        best, scores, kept = exhaustive(model, image, search)
        (caption,) = model.caption(batch_of(image[None]), search)
        decode = model.vocabulary.decode
        expected = {decode(phrase): score for phrase, score in scores.items()}
        assert {p.text: p.score for p in caption.candidates} == pytest.approx(expected, abs=1e-4)
        assert {p.text for p in caption.candidates if p.kept} == set(map(decode, kept))
        if best:
            assert caption.score == pytest.approx(best[1], abs=1e-4)
            assert best[2] in units_of(caption, model.vocabulary)
            with_phrases += bool(caption.phrases)
    assert with_phrases >= 3


@pytest.mark.parametrize("prune_by", ["mean", "sum"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("word_indicator", [False, True])
def test_a_captions_search_score_is_its_teacher_forced_score(seed, prune_by, word_indicator):
    sizes = ["search.bp=6", "search.bs=4", "model.max_length=6", f"search.prune_by={prune_by}"]
    sizes.append(f"model.word_indicator={word_indicator}")
    scored = ["phrases", "sentence", "indicator"] if word_indicator else ["phrases", "sentence"]
    model, search = tiny_model(*sizes, words="a b c d e f", seed=seed)
    images = torch.randn(6, FEATURE_WIDTH)
    for image, caption in zip(images, model.caption(batch_of(images), search), strict=True):
        losses = [model(batch_of(image[None]), [u]) for u in units_of(caption, model.vocabulary)]
        forced = [-sum(x.parts[name] for name in scored).item() / x.tokens for x in losses]
        assert pytest.approx(caption.score, abs=1e-4) in forced
        assert {p for p in caption.candidates if p.used} == set(caption.phrases)
        assert all(phrase.kept for phrase in caption.phrases)


@pytest.mark.parametrize("bs", [1, 3])
def test_the_beam_never_runs_empty_when_a_phrase_is_always_indicated(bs):
    sizes = [f"search.bs={bs}", "search.bp=2", "search.ban_repeated=last_word"]
    model, search = tiny_model(*sizes, words="a b c d e f g h")
    model.indicator.register_forward_hook(lambda module, inputs, output: output.abs() + 1)
    for caption in model.caption(batch_of(torch.randn(20, FEATURE_WIDTH)), search):
        last_words = [phrase.text.split()[-1] for phrase in caption.phrases]
        # Each last word is used once. Only then do bare words follow.
        assert sorted(last_words) == sorted({p.text.split()[-1] for p in caption.candidates})
        assert caption.sentence.split()[: len(last_words)] == last_words


@pytest.mark.parametrize("keep", [False, True])
def test_where_a_phrase_is_indicated_only_a_word_that_ends_no_candidate_may_stay_bare(keep):
    sizes = ["search.bs=4", "search.bp=2", f"search.keep_bare_words={keep}"]
    model, search = tiny_model(*sizes, words="a b c d e f g h")
    model.indicator.register_forward_hook(lambda module, inputs, output: output.abs() + 1)
    bare = 0
    for caption in model.caption(batch_of(torch.randn(30, FEATURE_WIDTH)), search):
        first = caption.sentence.split()[0]
        if first in {phrase.text.split()[-1] for phrase in caption.candidates}:
            assert caption.phrases[0].text.endswith(first)
        else:
            bare += 1
    assert bool(bare) == keep


@pytest.mark.parametrize("keep", [False, True])
def test_where_a_phrase_is_indicated_only_a_function_word_may_stay_bare(keep):
    sizes = ["search.bs=8", "search.bp=8", "model.max_length=1"]
    model, search = tiny_model(*sizes, f"search.keep_function_words={keep}", words="a front dog")
    model.indicator.register_forward_hook(lambda module, inputs, output: output.abs() + 1)
    beams = model.beams(batch_of(torch.randn(10, FEATURE_WIDTH)), CaptionOptions(search))
    bare = {caption.text for beam in beams for caption in beam if not caption.phrases}
    assert bare == ({"front"} if keep else set())


@pytest.mark.parametrize(
    ("first", "second", "also", "probability", "allowed"),
    [
        ("a black dog", "a brown dog", "two dogs", 0.02, True),
        ("a black dog", "a brown dog", "the grass", 0.3, True),
        ("a tall man", "a short man", "two men", 0.02, True),
        ("a dog", "another dog", "two dogs", 0.02, True),
        ("a blue shirt", "a red shirt", "a man", 0.02, False),
        ("another dog", "a dog", "two dogs", 0.3, False),
        ("a dog", "a brown dog", "two dogs", 0.3, False),
        ("a black dog", "a black and white dog", "two dogs", 0.3, False),
        ("a young boy", "a little boy", "two boys", 0.3, False),
        ("a group of people", "a crowd of people", "a street", 0.3, False),
    ],
)
def test_phrases_that_end_alike_must_name_two_things(first, second, also, probability, allowed):
    texts = [text.split() for text in (first, second, also)]
    vocabulary = Vocabulary.count(texts, 1)
    phrases = [
        Hypothesis(list(vocabulary.encode(x)), math.log2(probability), 3, torch.zeros(1))
        for x in texts
    ]
    candidates = Candidates.of([phrases], [phrases], [[]])
    banned = banned_after(candidates.kept, candidates.last_words_BP, "entity", vocabulary)[
        0, 0
    ].tolist()
    assert banned == [True, not allowed, False]


def test_the_threshold_spares_the_best_phrase_of_each_last_word():
    scored = [([2, 5], -1.0), ([3, 5], -1.6), ([4, 5], -1.7), ([2, 6], -3.0), ([3, 6], -3.1)]
    phrases = [Hypothesis(ids, 2 * score, 2) for ids, score in scored]
    assert [p.ids for p in above_threshold(phrases, -1.6)] == [[2, 5], [3, 5], [2, 6]]
    assert above_threshold(phrases, None) == phrases


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ("a vase|with|a vase of flowers", True),
        ("a bedroom|with|two beds|and|a bed", True),
        ("a close up of a vase|with|a close up of a flower", True),
        ("a cat|sitting|on|top|of|it", True),
        ("a close|up|of|a bike|parked|in|front|of|it", True),
        ("a toilet|in|a close up of a bathroom", True),
        ("a close up of a toilet|in|a bathroom", False),
        ("a close up of a cat|is|looking|at|the camera", True),
        ("a close up of a cat|that|is|looking|at|the camera", False),
        ("a horse|standing|in|front", True),
        ("a pizza|on|a pizza pan", False),
        ("a table|with|a cat|on|it", False),
    ],
)
def test_the_noun_guard(units, expected):
    units = [unit.split() for unit in units.split("|")]
    assert (repeats_a_noun(units) or lacks_a_noun(units)) == expected
