import pytest
import torch
from torch import nn
from torch.nn import functional

from phicap.nn.factored_softmax import FactoredSoftmax

TARGETS = torch.tensor([50, 7, 31, 7])


@pytest.mark.parametrize("bias", [True, False])
def test_over_all_draws_the_loss_and_its_gradient_are_the_whole_softmaxs(bias, monkeypatch):
    output, hidden = nn.Linear(4, 60, bias), torch.randn(4, 4, requires_grad=True)
    softmax, leaves = FactoredSoftmax(share=0.25), [hidden, *output.parameters()]
    softmax.prepare(TARGETS.tolist())
    orders = (torch.arange(4).roll(shift) for shift in range(4))
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: next(orders))
    drawn = torch.stack([softmax(output, hidden, TARGETS) for _ in range(4)])
    whole = functional.cross_entropy(output(hidden), TARGETS, reduction="sum")
    assert len(set(drawn.tolist())) == 4
    found, expected = ((x, *torch.autograd.grad(x, leaves)) for x in (drawn.mean(), whole))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("share", "training"), [(1, True), (0.25, False)])
def test_it_is_otherwise_the_whole_softmax(share, training):
    output, hidden = nn.Linear(4, 60), torch.randn(4, 4)
    softmax = FactoredSoftmax(share).train(training)
    softmax.prepare(TARGETS.tolist())
    whole = functional.cross_entropy(output(hidden), TARGETS, reduction="sum")
    assert softmax(output, hidden, TARGETS) == whole and not softmax.state_dict()
