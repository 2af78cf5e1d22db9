"""What every model must do. A new model is tested here just by existing."""

import math

import pytest
import torch

from phicap.chunking.pair import Pair
from phicap.layers.writer import Writer
from phicap.models.base import CaptionModel
from phicap.text.vocabulary import END, UNKNOWN
from phicap.training.self_critical import units_of
from tests.helpers import MODELS, needs_cuda, random_inputs, tiny_model

pytestmark = pytest.mark.parametrize("name", MODELS)
PAIRS = [Pair((("a", "b"), ("c",), ("a", "rare", "c"))), Pair((("b",),))]


def once(part, text):
    """`count` would miss an overlap, as of "a a" in "a a a"."""
    return text.find(part) == text.rfind(part)


def test_every_weight_gets_a_finite_gradient(name):
    model, _ = tiny_model(*MODELS[name])
    examples = [model.example(pair) for pair in PAIRS]
    model.prepare(examples)
    model.train().loss(random_inputs(model, 2), examples).mean.backward()
    for weight_name, weights in model.named_parameters():
        assert weights.grad.isfinite().all() and weights.grad.any(), weight_name


@pytest.mark.parametrize("seed", range(3))
def test_a_caption_is_the_same_alone_and_in_a_batch(name, seed):
    model, search = tiny_model(*MODELS[name], words="a b c d e f g", seed=seed)
    images = random_inputs(model, 7)
    for at, batched in enumerate(model.caption(images, search)):
        (alone,) = model.caption(images[at : at + 1], search)
        assert (alone.text, alone.score) == (batched.text, pytest.approx(batched.score, abs=1e-4))


@pytest.mark.parametrize(("token", "bias"), [(UNKNOWN, 50), (END, 50), (END, -50)])
@pytest.mark.parametrize("words", ["a", "a b c"])
def test_search_ends_with_real_words_whatever_the_model_prefers(name, token, bias, words):
    model, search = tiny_model(*MODELS[name], words=words)
    for decoder in model.modules():
        if isinstance(decoder, Writer):
            decoder.output.bias.data[token] = bias
    for caption in model.caption(random_inputs(model, 4), search):
        assert caption.text and set(caption.text.split(" ")) <= set(words.split())
        assert math.isfinite(caption.score)
        if token == UNKNOWN:  # It takes all the probability, so no caption without it has any.
            assert caption.score < -30


@pytest.mark.parametrize("seed", range(3))
def test_teacher_forcing_gives_each_caption_the_score_that_search_gave_it(name, seed):
    model, search = tiny_model(*MODELS[name], words="a b c d e f g", seed=seed)
    if type(model).scores is CaptionModel.scores:
        pytest.skip("it has no self-critical training")
    images = random_inputs(model, 3)
    with torch.no_grad():
        found = [(at, x) for at, beam in enumerate(model.beams(images, search)) for x in beam]
    if model.reads_phrases:  # Only those whose text can be cut in one way.
        found = [(at, x) for at, x in found if all(once(y.text, x.text) for y in x.phrases)]
        assert any(x.phrases for _, x in found)
    examples = [model.example(units_of(x, model.reads_phrases)) for _, x in found]
    scores = model.scores(images, examples, [at for at, _ in found])
    assert scores.tolist() == pytest.approx([x.score for _, x in found], abs=1e-4)


@needs_cuda
def test_cuda_gives_the_cpus_loss_and_captions(name):
    model, search = tiny_model(*MODELS[name])
    images, examples = random_inputs(model, 2), [model.example(pair) for pair in PAIRS]
    loss, captions = model.loss(images, examples).mean.item(), model.caption(images, search)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert model.cuda().loss(images, examples).mean.item() == pytest.approx(loss, abs=1e-3)
        assert [c.text for c in model.caption(images, search)] == [c.text for c in captions]
