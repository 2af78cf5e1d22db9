"""Including phrases, and several captions."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from phicap import Captioner, CaptionOptions, PhicapError
from phicap.inference.options import phrases_to_include, with_alternatives
from tests.helpers import few_scenes, random_images, run_cli, tiny_model
from tests.models import literal
from tests.models.test_phi_search import units_of

WORDS = "b c d e"
TEXTS = st.lists(st.sampled_from(["b", "c", "D", "Zoë's", "x-ray", "İ"]), min_size=1, max_size=2)


def captions(model, search, features, include=(), count=1):
    options = CaptionOptions(search, phrases_to_include(model, include))
    return with_alternatives(model, features, options, count, model.reads_phrases)


@settings(max_examples=40)
@given(st.lists(TEXTS.map(" ".join), min_size=1, max_size=2), st.integers(0, 99), st.integers(1, 3))
def test_any_model_says_every_phrase_as_typed_with_any_beam(include, seed, bs):
    limits = ["model.max_length=8", "model.max_phrase_length=2"]
    limits.append(f"model.word_indicator={seed % 2 == 1}")
    model, search = tiny_model(*limits, f"search.bs={bs}", "search.bp=3", words=WORDS, seed=seed)
    features = random_images(model, 3)
    found = captions(model, search, features, include)
    assert all(f" {text} " in f" {caption.text} " for caption in found for text in include)
    assert captions(model, search, features[2:], include)[0].text == found[2].text


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("word_indicator", [False, True])
@torch.no_grad()
def test_the_score_is_that_of_the_whole_caption_under_the_model(seed, word_indicator):
    keys = ["model.max_length=5", f"model.word_indicator={word_indicator}"]
    model, search = tiny_model(*keys, words=WORDS, seed=seed)
    features = random_images(model, 1)
    (caption,) = captions(model, search, features, ["c b d", "e"])
    scores = []
    for units in units_of(caption, model.vocabulary):
        terms, outputs = literal.read_caption(model, features.features[0], units)
        kinds = literal.kinds(units, outputs) if word_indicator else []
        scores.append(float(sum(terms) + sum(kinds)) / len(terms))
    assert pytest.approx(caption.score, abs=1e-4) in scores


def test_the_words_may_fill_the_whole_sentence():
    model, search = tiny_model("model.max_length=3", "search.bs=1", words=WORDS)
    for caption in captions(model, search, random_images(model, 9), ["x", "y", "z"]):
        assert sorted(caption.sentence.split()) == ["x", "y", "z"]
    with pytest.raises(PhicapError, match="have 4 words, and this model takes 3"):
        phrases_to_include(model, ["x y", "z w"])


def test_a_phrase_inside_another_is_said_once():
    model, _ = tiny_model()
    kept = phrases_to_include(model, ["red", "a red ball", "A red ball", "all"])
    assert kept == ("A red ball", "all")


@pytest.mark.parametrize("name", ["phi_lstm", "flat", "swell_shrink"])
def test_several_captions_each_add_something_and_leave_the_first_alone(name):
    model, search = tiny_model(f"model={name}", "model.max_length=3", words="b c d e f g h i j")
    inputs = random_images(model, 6)
    found = captions(model, search, inputs, count=3)
    assert [x.text for x in found] == [x.text for x in model.caption(inputs, search)]
    assert max(len(caption.alternatives) for caption in found) == 2
    for first in found:
        said = set()
        for at, x in enumerate([first, *first.alternatives]):
            parts = {y.text for y in x.phrases} if name == "phi_lstm" else set(x.text.split())
            assert parts - said or not at
            said |= parts


def test_from_the_command_line_and_from_python(tiny_run):
    photo, include = few_scenes().splits["val"][0].path, ["a Mauve blob", "circle"]
    flags = [f"--include={text}" for text in include]
    (line,) = run_cli("caption", photo, "--run", tiny_run, *flags, "--count=2", "--json").lines
    texts = [line["caption"], *(other["caption"] for other in line["alternatives"])]
    assert len(set(texts)) == 2 and all(x in text for x in include for text in texts)
    (result,) = Captioner.load(tiny_run).caption(photo, include=include, count=2)
    assert [result.text, result.alternatives[0].text] == texts
    plain = run_cli("caption", photo, "--run", tiny_run, *flags, "--count=2").out
    assert plain.splitlines() == [f"{photo}\t{text}" for text in texts]
    assert "alternatives" not in run_cli("caption", photo, "--run", tiny_run, "--json").lines[0]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--include=?!", "has no word"), ("--count=0", "1 to 50"), ("--include=" + "a " * 21, "21")],
)
def test_an_option_that_cannot_be_met_is_refused(flag, cause, tiny_run):
    result = run_cli("caption", "a.jpg", "--run", tiny_run, flag)
    assert result.status == 2 and cause in result.err


def test_a_model_that_cannot_include_says_so(swell_run):
    result = run_cli("caption", "a.jpg", "--run", swell_run, "--include", "a dog")
    assert result.status == 2 and "swell_shrink cannot be told to include" in result.err
