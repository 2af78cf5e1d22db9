"""What every model must do. A new model is tested here just by being registered."""

import pytest
import torch

from phicap import Caption, testing
from phicap.launch.arguments import override_values
from phicap.models.flat import FlatLSTM
from tests.helpers import MODELS, needs_cuda, random_images, tiny_model


def tiny_config(name):
    heads = {} if name == "swell_shrink" else {"model.attention_heads": 2}
    return override_values(MODELS[name]) | {"model.width": 6} | heads


@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
@pytest.mark.parametrize("name", MODELS)
def test_the_contract(name, check):
    check(tiny_config(name))


@pytest.mark.parametrize(
    ("check", "method", "fault"),
    [
        (0, "encode", lambda real: torch.no_grad()(real)),
        (1, "encode", lambda real: lambda self, x: real(self, x[[0] * len(x)])),
        (2, "search", lambda _: lambda *_: [[Caption("<unk>", 0, "")]] * 4),
        (3, "scores", lambda real: lambda *x: real(*x) * 1.01),
    ],
)
def test_each_check_catches_its_fault(check, method, fault, monkeypatch):
    monkeypatch.setattr(FlatLSTM, method, fault(getattr(FlatLSTM, method)))
    with pytest.raises(AssertionError):
        testing.MODEL_CHECKS[check](tiny_config("attending flat"))


@needs_cuda
@pytest.mark.parametrize("name", MODELS)
def test_cuda_gives_the_cpus_loss_and_captions(name):
    model, search = tiny_model(*MODELS[name])
    images, examples = random_images(model, 2), [model.example(pair) for pair in testing.PAIRS]
    loss, captions = model(images, examples).mean.item(), model.caption(images, search)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        on_cuda = model.cuda()(images.to("cuda"), examples).mean.item()
    assert on_cuda == pytest.approx(loss, abs=1e-3)
    assert [c.text for c in model.caption(images, search)] == [c.text for c in captions]
