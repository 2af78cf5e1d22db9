"""How often a training step waits for its device, counted on the meta device.

That device holds no values, so any operation whose shape depends on them raises.
"""

from contextlib import nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

from phicap import testing
from phicap.data.regions import Region
from phicap.inputs.batch import ImageBatch
from phicap.swell.alignment import Aligner
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.text.vocabulary import Vocabulary
from phicap.training.loader import Part
from phicap.training.step import Gradient
from tests.helpers import MODELS, make_config, random_images, tiny_model

READS = ("cpu", "item", "tolist", "numpy", "__bool__", "__int__", "__float__", "nonzero")


class Waits(TorchFunctionMode):
    """Reads from the device, and copies to it that block. What is read is zeros."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        first = arguments[0] if arguments else None
        is_there = isinstance(first, torch.Tensor) and first.is_meta
        if name in READS and is_there:
            self.found.append(name)
            return function(torch.zeros(first.shape, dtype=first.dtype))
        result = function(*arguments, **options)
        if name in ("__getitem__", "__setitem__") and is_there:
            keys = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            tensors = [x for x in keys if isinstance(x, torch.Tensor)]
            if any(not x.is_meta or x.dtype == torch.bool for x in tensors) or list in map(
                type, keys
            ):
                self.found.append(name)
        elif name in ("tensor", "new_tensor") or (name in ("to", "as_tensor") and not is_there):
            self.found += [name] * (result.is_meta and not options.get("non_blocking"))
        return result


@pytest.fixture(autouse=True)
def no_autocast(monkeypatch):
    """The meta device has none to switch off."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def waits_of(model, images, examples):
    gradient = Gradient(
        model.train().to("meta"), torch.float32, torch.GradScaler("cpu", enabled=False)
    )
    with Waits() as waits:
        gradient.add(Part(images, examples, True).to(torch.device("meta")))
    return waits.found


def test_the_counter_sees_each_kind():
    x = torch.ones(3, device="meta")
    with Waits() as waits:
        x.sum().item(), x[[0, 1]], x.new_tensor([1]), torch.ones(1).to("meta")
    assert len(waits.found) == 4


@pytest.mark.parametrize("name", MODELS)
def test_a_models_step_waits_at_most_twice(name):
    model, _ = tiny_model(*MODELS[name])
    examples = [model.example(pair) for pair in testing.PAIRS]
    assert len(found := waits_of(model, random_images(model, 2), examples)) <= 2, found


def test_so_do_the_swells():
    settings, words = make_config("model=swell_shrink").model.swell, Vocabulary(["a", "dog"])
    images = ImageBatch(torch.arange(3), maps=torch.randn(3, 4, 6, 6))
    regions = [[Region("a dog", (0.1, 0.2, 0.6, 0.9))]] * 3
    assert waits_of(DenseCaptioner(settings, words, (4, 6, 6)), images, regions) == [
        "cpu",
        "tolist",
    ]
    assert waits_of(Aligner(settings, words, 4), images, [["a dog"]] * 3) == ["tolist"]
