"""How the photo's support for nouns decides what the model may write around one."""

from types import SimpleNamespace

import pytest
import torch

from phicap import Caption, Phrase
from phicap.inputs.noun_bank import NounBank
from phicap.models.phi_lstm.settings import PhiSearchSettings
from phicap.models.settings import CaptionOptions
from phicap.rerankers.doubted import COST, Doubted
from phicap.rerankers.noun_writer import sentences_around
from phicap.rerankers.seen_nouns import SeenNouns


@pytest.fixture(scope="module")
def seen():
    """This made-up photo shows a goose in the grass, and no person."""
    bank = NounBank.read()
    goose, grass, man = (bank.centred(bank.find(word)) for word in ("goose", "grass", "man"))
    return SeenNouns(bank, goose + 0.7 * grass - 0.3 * man)


def caption(text, *phrases, score=-1.0):
    used = tuple(Phrase(phrase, -1, True, True) for phrase in phrases)
    return Caption(text, score, "", used, used)


class Writes:
    """Stands in for a model, and keeps the options that it was given."""

    def __init__(self, *captions):
        self.captions = captions

    def generate(self, image, options):
        self.options = options
        return [self.captions]


def written(model, seen):
    search = PhiSearchSettings.model_construct()
    return sentences_around(model, torch.empty(0), seen, CaptionOptions(search))


def test_the_most_doubtful_noun_sets_a_captions_support(seen):
    true = caption("a goose stands in the grass", "a goose", "the grass")
    false = caption("a goose in the grass with a laptop", "a goose", "the grass")
    assert seen.weakest_support(true) == seen.support_of_word("grass") > 1
    assert seen.weakest_support(false) == seen.support_of_word("laptop") < 1
    assert seen.weakest_support(caption("it is there")) is None


def test_a_caption_pays_only_for_things_that_the_photo_lacks(seen):
    false = caption("a goose with a laptop", "a goose", "a laptop", score=-1)
    true = caption("a goose in the grass", "a goose", "the grass", score=-1.5)
    images = SimpleNamespace(features=seen.direction_D[None])
    ((first, second),) = Doubted(seen.bank).rerank(images, [[false, true]], None)
    assert first.text == true.text and first.score == pytest.approx(-1.5, abs=0.2)
    assert second.score < -1 - COST / 2


def test_the_model_must_say_the_noun_and_loses_its_guesses_and_doubtful_phrases(seen):
    model = Writes()
    assert written(model, seen) == [] and model.options.include == ("a goose",)
    phrases = ["the tall grass", "a white duck", "a laptop", "two men", "the background"]
    assert model.options.supports(0, phrases) == [1, 0, 0, 0, 1]


def test_only_sentences_that_hold_are_kept(seen):
    model = Writes(
        caption("a man feeding a goose"),
        caption("a goose next to a duck", "a duck"),
        caption("a goose on top of it"),
        caption("a goose"),
        caption("the grass in front of a goose", "the grass"),
        caption("a goose up grass", score=-5),
        caption("a goose is standing in the grass", "the grass"),
    )
    (kept,) = written(model, seen)
    assert kept.text == "a goose is standing in the grass"
    assert kept.sentence == "goose is standing in grass"
    assert [phrase.text for phrase in kept.phrases] == ["a goose", "the grass"]
