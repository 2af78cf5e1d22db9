"""Each hand-written gradient, and each quicker kernel, against torch's own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

from phicap.layers import word_loss
from phicap.layers.dropout import Dropout
from phicap.layers.packed_lstm import last_states, run_lstm
from phicap.products import linear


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
    torch.testing.assert_close(with_gradients(run_lstm(lstm, packed), leaves), expected)


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=9))
def test_last_states_are_those_of_each_sequence_alone(sequences):
    torch.manual_seed(0)
    lstm, table = nn.LSTM(3, 4).double(), torch.randn(5, 3).double().requires_grad_()
    leaves = [table, *lstm.parameters()]
    expected = with_gradients(torch.stack([lstm(table[x])[0][-1] for x in sequences]), leaves)
    found = with_gradients(last_states(lstm, table, sequences), leaves)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("steps", [1, 32, 33, 100])
def test_the_word_loss_equals_torchs_in_one_block_or_several(steps, monkeypatch):
    monkeypatch.setattr(word_loss, "BYTES_PER_BLOCK", 100)
    torch.manual_seed(0)
    output, targets = nn.Linear(4, 7).double(), torch.randint(7, [steps])
    hidden = torch.randn(steps, 4).double().requires_grad_()
    leaves = [hidden, *output.parameters()]
    plain = functional.cross_entropy(output(hidden), targets, reduction="sum")
    found = with_gradients(word_loss.word_nats(output, hidden, targets), leaves)
    torch.testing.assert_close(found, with_gradients(plain, leaves))


def test_the_word_loss_is_right_where_a_probability_underflows():
    torch.manual_seed(0)
    output, targets = nn.Linear(4, 7), torch.randint(7, [9])
    hidden = (500 * torch.randn(9, 4)).requires_grad_()
    assert not output(hidden).softmax(1).gather(1, targets[:, None]).all()
    leaves = [hidden, *output.parameters()]
    plain = functional.cross_entropy(output(hidden), targets, reduction="sum")
    found = with_gradients(word_loss.word_nats(output, hidden, targets), leaves)
    torch.testing.assert_close(found, with_gradients(plain, leaves), rtol=1e-4, atol=1e-4)


@given(st.integers(0, 5), st.integers(1, 5), st.booleans(), st.booleans())
def test_the_quick_product_equals_torchs_in_every_layout(rows, width, turned, gaps):
    torch.manual_seed(0)
    step = 1 + gaps
    inputs, bias = torch.randn(2, rows, step * width)[..., ::step], torch.randn(step * 3)[::step]
    weight = torch.randn(step * width, 3).T if turned else torch.randn(3, step * width)
    with torch.no_grad():
        found = linear(inputs, weight[:, ::step], bias)
    torch.testing.assert_close(found, functional.linear(inputs, weight[:, ::step], bias))


def test_bfloat16_gives_nearly_the_same_loss_and_gradients():
    torch.manual_seed(0)
    lstm, output, targets = nn.LSTM(16, 16), nn.Linear(16, 50), torch.randint(50, [45])
    packed = pack_sequence([torch.randn(n, 16) for n in range(9, 0, -1)])
    found = []
    for lowered in (False, True):
        with torch.autocast("cpu", torch.bfloat16, lowered):
            loss = word_loss.word_nats(output, run_lstm(lstm, packed), targets)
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
