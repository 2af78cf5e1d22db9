"""Each hand-written gradient, and each quicker kernel, against torch's own."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

from phicap.models.swell_shrink.summarizers import last_states
from phicap.nn import fast_cpu
from phicap.nn.fast_cpu import Dropout
from phicap.testing import PAIRS
from tests.helpers import MODELS, random_images, tiny_model


def with_gradients(result, leaves):
    weights = torch.linspace(-1, 2, result.numel(), dtype=result.dtype).view_as(result)
    return [result, *torch.autograd.grad((result * weights).sum(), leaves)]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=20))
def test_the_packed_lstm_equals_torchs(lengths):
    torch.manual_seed(0)
    lstm = nn.LSTM(3, 4).double()
    packed = pack_sequence([torch.randn(n, 3).double() for n in lengths], enforce_sorted=False)
    leaves = [packed.data.requires_grad_(), *lstm.parameters()]
    expected = with_gradients(lstm(packed)[0].data, leaves)
    torch.testing.assert_close(with_gradients(fast_cpu.lstm(lstm, packed), leaves), expected)


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=9))
def test_last_states_are_those_of_each_sequence_alone(sequences):
    torch.manual_seed(0)
    lstm, table = nn.LSTM(3, 4).double(), torch.randn(5, 3).double().requires_grad_()
    leaves = [table, *lstm.parameters()]
    expected = with_gradients(torch.stack([lstm(table[x])[0][-1] for x in sequences]), leaves)
    found = with_gradients(last_states(lstm, table, sequences), leaves)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("steps", [1, 32, 33, 100])
def test_the_padded_word_loss_equals_torchs(steps):
    assert_word_loss(torch.randn(steps, 6))


def test_the_word_loss_is_right_where_a_probability_underflows():
    torch.manual_seed(0)
    assert not assert_word_loss(500 * torch.randn(9, 6)).all()


def assert_word_loss(hidden):
    """Returns the targets' probabilities."""
    decoder, words = (
        tiny_model("model=flat")[0].decoder,
        [2 + x % 3 for x in range(len(hidden) - 1)],
    )
    leaves, targets = (
        [hidden.requires_grad_(), *decoder.output.parameters()],
        torch.tensor([*words, 0]),
    )
    plain = functional.cross_entropy(decoder.output(hidden), targets, reduction="sum") / math.log(2)
    found = with_gradients(decoder.log2_loss(hidden, [words]), leaves)
    torch.testing.assert_close(found, with_gradients(plain, leaves), rtol=1e-4, atol=1e-4)
    return decoder.output(hidden).softmax(1).gather(1, targets[:, None])


@pytest.mark.parametrize("variant", MODELS.values(), ids=MODELS)
def test_the_switch_gives_stock_torch_and_the_same_gradients(variant, monkeypatch):
    model, _ = tiny_model(*variant)
    batch, weights = (
        (random_images(model, 2), list(map(model.example, PAIRS))),
        [*model.parameters()],
    )
    fast = with_gradients(model(*batch).mean, weights)
    monkeypatch.setenv("PHICAP_FAST_CPU", "0")
    monkeypatch.delattr(fast_cpu, "lstm")
    stock = with_gradients(model(*batch).mean, weights)
    torch.testing.assert_close(fast, stock, atol=1e-4, rtol=1e-3)


def test_bfloat16_gives_nearly_the_same_loss_and_gradients():
    torch.manual_seed(0)
    lstm, output, targets = nn.LSTM(16, 16), nn.Linear(16, 50), torch.randint(50, [45])
    packed = pack_sequence([torch.randn(n, 16) for n in range(9, 0, -1)])
    found = []
    for lowered in (False, True):
        with torch.autocast("cpu", torch.bfloat16, lowered):
            loss = functional.cross_entropy(output(fast_cpu.lstm(lstm, packed)), targets)
        found.append(with_gradients(loss, [*lstm.parameters(), *output.parameters()]))
    for exact, rounded in zip(*found, strict=True):
        assert 0 < (exact - rounded).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_at_every_place_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    ones, dropout = torch.ones(50_001, 4), Dropout(rate)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)
