"""Training the encoder, gradient accumulation, and how batches are prepared."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from phicap import testing
from phicap.models.end_to_end import _blocks
from phicap.training import loader, loop
from phicap.training.loader import Part
from phicap.training.step import Gradient
from tests.helpers import TINY, curves, few_scenes, random_images, run_cli, tiny_model, weights
from tests.tiny_hub import save_vit

SMALL = [*TINY, "train.epochs=2", "data.scenes.train=16", "text.min_count=1"]
TRAINED = [*SMALL, "encoder.train=all", "encoder.learning_rate=0.01", "model.attention=true"]


def train(*overrides):
    result = run_cli("train", *overrides)
    assert result.status == 0, result.err
    return result


def test_only_the_last_blocks_are_trained_stored_and_used_again():
    start = save_vit("vit").state_dict()
    keys = ["encoder=hub", "encoder.name=vit", "encoder.train=last_1", "encoder.learning_rate=0.05"]
    assert "has 2 blocks" in run_cli("train", *SMALL, *keys, "encoder.train=last_3").err
    train(*SMALL, *keys, "run_dir=run")
    layers = load_file("run/encoder.safetensors")
    assert any(".1." in x for x in layers) and not any(".0." in x or "embed" in x for x in layers)
    assert not torch.equal(layers["vision.layernorm.weight"], start["layernorm.weight"])

    scored = json.loads(Path("run/captions-val.json").read_text())
    photos = [image.path for image in few_scenes().splits["val"]]
    said = run_cli("caption", *photos, "--run", "run", "--json").lines
    assert [x["caption"] for x in said] == [x["caption"] for x in scored]
    train(*SMALL, "init_from=run", "run_dir=on")
    assert (
        Path("on/encoder.safetensors").read_bytes() == Path("run/encoder.safetensors").read_bytes()
    )

    Path("run/encoder.safetensors").unlink()
    assert "encoder.safetensors is damaged" in run_cli("caption", photos[0], "--run", "run").err


def test_a_stop_or_workers_change_nothing_and_augmentations_do(monkeypatch):
    train(*TRAINED, "run_dir=whole")
    train(*TRAINED, "train.workers=1", "train.deterministic=true", "run_dir=workers")
    train(*TRAINED, "encoder.augment=[]", "run_dir=plain")
    step, steps = loop.train_step, []

    def stopping(*arguments):
        steps.append(1)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "train_step", stopping)
    call = [*TRAINED, "train.checkpoint_minutes=0", "run_dir=stopped"]
    assert run_cli("train", *call).status == 130 and "Resuming" in train(*call).err
    assert weights("stopped") == weights("whole") == weights("workers") != weights("plain")
    assert curves("stopped") == curves("whole")
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("key", ["search.consensus=1", "model=swell_shrink", "encoder.train=last"])
def test_what_does_not_go_with_it_is_named(key):
    result = run_cli("train", "encoder.train=all", key)
    assert result.status == 2 and key.partition("=")[0] in result.err


def test_the_blocks_of_a_resnet():
    from torchvision.models import resnet18

    with torch.device("meta"):
        assert len(_blocks(resnet18())) == 8 and _blocks(nn.Linear(1, 1)) == []


def test_accumulation_gives_the_whole_batchs_gradient():
    (model, _), found = tiny_model(), []
    images, examples = (
        random_images(model, 5),
        [model.example(testing.PAIRS[x % 2]) for x in range(5)],
    )
    parts = [Part(images[rows], examples[rows], True) for rows in (slice(1), slice(1, 5))]
    gradient = Gradient(model, torch.float32, torch.GradScaler("cpu", enabled=False))
    for add in (
        lambda: gradient.add(Part(images, examples, True)),
        lambda: gradient.accumulate(parts, 5),
    ):
        model.zero_grad()
        found.append((add(), torch.cat([x.grad.flatten() for x in model.parameters()])))
    (whole, first), (in_parts, second) = found
    assert torch.allclose(first, second, atol=1e-5) and whole.tokens == in_parts.tokens
    assert in_parts.parts == pytest.approx(whole.parts, rel=1e-5)


def test_a_thread_keeps_one_batch_ahead_and_passes_errors_on():
    def items():
        yield from ([1], [2])
        raise ValueError("third")

    ahead = loader.one_ahead(items())
    assert [next(ahead), next(ahead)] == [[1], [2]]
    with pytest.raises(ValueError, match="third"):
        next(ahead)
    assert list(loader.one_ahead(iter([[1]]))) == [[1]]
