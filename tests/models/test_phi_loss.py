import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from phicap.chunking.pair import Pair
from phicap.training.settings import make_optimizer
from tests.helpers import FEATURE_WIDTH, batch_of, make_config, tiny_model
from tests.models import literal

UNIT = st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple)
CAPTIONS = st.lists(st.lists(UNIT, max_size=5).map(tuple), min_size=1, max_size=4)
BATCH = [((2, 3), (4,), (2, 4, 3)), ((3,), (4,))]


def gradients(loss, model):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize("word_indicator", [True, False])
@settings(max_examples=30)
@given(captions=CAPTIONS)
def test_loss_and_gradients_equal_equations_12_to_14(every_step, word_indicator, captions):
    keys = [f"model.image_every_step={every_step}", f"model.word_indicator={word_indicator}"]
    model, _ = tiny_model(*keys)
    images = torch.randn(len(captions), FEATURE_WIDTH)
    fast, slow = model(batch_of(images), captions).mean, literal.cost(model, images, captions)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(gradients(fast, model), gradients(slow, model), atol=1e-4, rtol=1e-4)


def test_a_kappa_of_one_gives_the_plain_hinge_loss():
    model, _ = tiny_model("model.kappa=one")
    image, units = torch.randn(FEATURE_WIDTH), ((2, 3), (4,), (3,))
    outputs = literal.read_caption(model, image, units)[1]
    plain = sum((1 - y * h).relu().item() for y, h in zip([1, -1, -1, -1], outputs, strict=True))
    assert model(batch_of(image[None]), [units]).parts["indicator"].item() == pytest.approx(plain)


def test_rmsprops_weight_decay_is_equation_14s_last_term():
    model, _ = tiny_model()
    twin, images = copy.deepcopy(model), torch.randn(2, FEATURE_WIDTH)
    train = make_config("train.optimizer=rmsprop", "train.weight_decay=0.05").train
    ours = make_optimizer(model, train)
    plain = torch.optim.RMSprop(twin.parameters(), lr=train.learning_rate)
    model(batch_of(images), BATCH).mean.backward()
    literal.cost(twin, images, BATCH, weight_decay=0.05).backward()
    ours.step()
    plain.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=1e-4, rtol=1e-4)


def test_the_sentence_loss_trains_the_phrase_decoder_through_its_vectors():
    model, _ = tiny_model()
    model(batch_of(torch.randn(2, FEATURE_WIDTH)), BATCH).parts["sentence"].backward()
    assert model.phrase_decoder.lstm.weight_ih_l0.grad.abs().sum() > 0
    assert model.phrase_decoder.output.weight.grad is None


def test_a_long_sentence_loses_its_end_and_a_long_phrase_its_beginning():
    model, _ = tiny_model("model.max_length=2", "model.max_phrase_length=2")
    assert model.example(Pair((("a", "b", "c"), ("a",), ("b",)))) == ((3, 4), (2,))
