"""Every model trains and captions on a simulated GPU."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from phicap import Captioner
from phicap.errors import PhicapError
from phicap.utils.devices import deterministic_kernels, pick_device
from tests import tiny_hub
from tests.helpers import FEW_SCENES, MODELS, REWARDED, STAGED, TINY, few_scenes, run_cli
from tests.simulated_gpu import simulated_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")
ONE_STEP = ["data.scenes.train=8", "data.scenes.val=2", "train.epochs=1", "train.batch_size=40"]
ONE_STEP += ["text.min_count=1", "search.bs=2", "train.deterministic=true"]
LM = ["model=lm", "model.lm=lm", *FEW_SCENES, "model.width=8", "model.attention_heads=2"]
TRAINED_ENCODER = ["encoder.train=all", "model.attention=true", "model.attention_grid=5"]
CALLS = {name: [*TINY, *keys] for name, keys in MODELS.items() if "tied" not in name} | {
    "refined phi_lstm": STAGED["phi_lstm"],
    "swell_shrink": [*STAGED["swell_shrink"], "model.swell.epochs=1", "model.swell.align.epochs=1"],
    "regression swell": [*STAGED["swell_shrink"], "model.swell.name=regression"],
    "self-critical": [*REWARDED, "self_critical.epochs=1"],
    "lm": [*LM, "model.phrases=true", "model.max_length=6"],
    "trained encoder": [*TINY, *TRAINED_ENCODER],
    "trained hub encoder": [*TINY, *TRAINED_ENCODER, "encoder=hub", "encoder.name=vit"],
}


@pytest.fixture
def gpu(monkeypatch):
    def fetch_kernels(*_, **__):
        raise AssertionError("transformers went for kernels from the hub")

    tiny_hub.save_lm("lm"), tiny_hub.save_vit("vit"), tiny_hub.save_chat_captioner("chat")
    monkeypatch.setattr("transformers.modeling_utils.kernelize", fetch_kernels, raising=False)
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    with simulated_gpu() as mode:
        yield mode


def test_it_keeps_cudas_rules():
    with simulated_gpu():
        there, here = torch.ones(2, 2, 4, 4, device="cuda"), torch.ones(4)
        layer = torch.nn.Linear(4, 1).to("cuda")
        assert layer(there)[0].device == layer.weight.device == torch.device("cuda:0")
        assert (there * torch.tensor(2))[torch.tensor([1])].is_cuda
        assert (there.cpu() + here).is_cpu and here.to("cuda").is_cuda and here.is_cpu
        indices = torch.zeros(1, dtype=torch.long, device="cuda")
        for fault in (
            lambda: there + here,
            lambda: here[indices],
            lambda: layer(here),
            there.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
                fault()
        with pytest.raises(PhicapError, match="deterministic"), deterministic_kernels():
            functional.adaptive_avg_pool2d(there.requires_grad_(), 3)


@pytest.mark.parametrize("name", CALLS)
def test_a_model_trains_there_and_captions_as_on_the_cpu(gpu, name):
    result = run_cli("train", *CALLS[name], *ONE_STEP, "run_dir=run")
    assert result.status == 0 and "on cuda" in result.err, result.err
    photos = [image.path for image in few_scenes().splits["test"][:2]]
    trained = gpu.operations
    there = Captioner.load("run").caption(photos, count=2)
    assert 0 < trained < gpu.operations
    here = Captioner.load("run", {"device": "cpu"}).caption(photos, count=2)
    assert [x.text for x in there] == [x.text for x in here]


def test_a_run_resumes_there_and_takes_every_option(gpu, attention_run):
    shutil.copytree(attention_run, "run")
    more = run_cli("train", *TINY, "model.attention=true", "train.epochs=4", "run_dir=run")
    assert more.status == 0 and "epoch 4/4" in more.err, more.err
    assert run_cli("train", *TINY, "model.attention=true", "seed=1", "run_dir=other").status == 0
    assert run_cli("ensemble", "run", "other", "--into", "both").status == 0
    photo = few_scenes().splits["test"][0].path
    (included,) = Captioner.load("both").caption(photo, include="a red circle")
    assert "a red circle" in included.text and included.phrases[0].heat
    assert Captioner.load("run", {"search.top_p": 0.9}).caption(photo)[0].text


def test_a_hub_captioner_and_the_default_model_caption_there(gpu, empty_cache):
    photo = Path(__file__).parents[1] / "docs/figures/coffee.jpg"
    for run, keys in (("chat", {"search.max_new_tokens": 4}), ("everyday", {"search.bs": 3})):
        before = gpu.operations
        (there,) = Captioner.load(run, keys).caption(photo)
        assert gpu.operations > before
        assert there.text == Captioner.load(run, keys | {"device": "cpu"}).caption(photo)[0].text


def test_cublas_is_told_its_workspace_before_the_gpu_is_first_used(monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    with simulated_gpu() as gpu:
        seen, made = [], gpu._made
        gpu._made = lambda *x: seen.append(os.environ.get("CUBLAS_WORKSPACE_CONFIG")) or made(*x)
        pick_device("auto")
    assert seen == [":4096:8"]
