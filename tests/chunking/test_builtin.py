import gzip
import json
from pathlib import Path

import pytest
import tagger_training
from hypothesis import given
from hypothesis import strategies as st
from nltk.tag.perceptron import AveragedPerceptron

from phicap.chunking.pair import Pair
from phicap.chunking.tagger import TAGGER_FILE, PhraseTagger
from phicap.chunking.tagger_features import LABELS
from phicap.text.tokens import tokenize
from tests.chunking.trees import restore
from tests.helpers import few_scenes

TAGGER = PhraseTagger.load(TAGGER_FILE)

PAPER = [
    "[The man] in [the gray shirt] and sandals is pulling [the large tricycle]",
    "[A man] in [a blue shirt] standing in [a garden]",
    "[A group of young people] preparing to go skiing",
    "[A red truck] speeds down [a tree lined street]",
    "[A bird] washes itself in [a body of water]",
    "[A lunch box] is full of [a variety of foods]",
    "[A group of men and women] walk down [the center of a tree-lined street]",
]
RULES = [
    "[A boy] flies [a red and blue kite] in front of [a house]",
    "[A dog's mouth] is open in [a dimly lit room]",
]
NOT_IN_FLICKR8K = [
    "[A giraffe] grazes near [an acacia tree]",
    "[Two zebras] graze beside [a stainless steel refrigerator]",
    "[An astronaut] repairs [a satellite antenna]",
    "[The surgeon] sutures [a deep wound]",
    "[A quokka] nibbles [a eucalyptus leaf] beside [a rusty tractor]",
]


@pytest.mark.parametrize("marked", PAPER + RULES + NOT_IN_FLICKR8K)
@pytest.mark.parametrize("case", [str, str.lower, str.upper, str.title])
@pytest.mark.parametrize("ending", ["", ".", " ."])
def test_phrases_in_any_case_with_or_without_a_full_stop(marked, case, ending):
    expected = [" ".join(tokenize(part.split("]")[0])) for part in marked.split("[")[1:]]
    caption = case(marked.replace("[", "").replace("]", "")) + ending
    assert TAGGER.chunk(caption).phrases == expected


def test_every_group_of_shapes_in_a_scene_is_one_phrase():
    for caption in few_scenes().captions("val"):
        left_over = set(TAGGER.chunk(caption).sentence.split())
        assert not left_over & {"a", "two", "three", "small", "big", "red", "purple"}, caption


@given(st.text() | st.lists(st.sampled_from("a the red dog of and , - 's".split())).map(" ".join))
def test_any_caption_is_restored(caption):
    assert restore(TAGGER.chunk(caption)) == tokenize(caption)


@given(st.lists(st.sampled_from([*sorted(TAGGER.weights)[::50], "unseen"]), unique=True))
def test_prediction_equals_nltks(features):
    weights = {f: dict(zip(LABELS, TAGGER.weights.get(f, ()), strict=False)) for f in features}
    perceptron = AveragedPerceptron(weights)
    perceptron.classes = set(LABELS)
    assert TAGGER.predict(features) == perceptron.predict(dict.fromkeys(features, 1))[0]


def test_a_trained_tagger_learns_its_teachers_phrases_and_survives_saving():
    train, held_out = few_scenes().captions("train"), few_scenes().captions("val")
    student = tagger_training.train(train, [TAGGER.chunk(text) for text in train], {}, epochs=5)
    tagger_training.save(student, Path("student.json.gz"), {})
    loaded = PhraseTagger.load(Path("student.json.gz"))
    assert [loaded.chunk(text) for text in held_out] == [TAGGER.chunk(text) for text in held_out]


def test_the_shipped_file_is_json_and_calls_its_labels_model_labelled():
    content = json.loads(gzip.decompress(TAGGER_FILE.read_bytes()))
    assert content["about"]["labels"].startswith("model-labelled by spaCy")


def test_dropping_rare_words_can_undo_a_phrase():
    pair = Pair.from_spans("a quokka on the red grass".split(), [(0, 2), (3, 6)])
    kept = pair.keeping(lambda word: word not in ("quokka", "red"))
    assert (kept.sentence, kept.phrases) == ("a on grass", ["the grass"])
