import io
import json
import os
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch

from phicap import testing
from phicap.cli.main import main
from phicap.data.sources import load_captions
from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import parse_encoder
from phicap.launch.overrides import compose_config
from phicap.models import registry
from phicap.pipelines.config import Config
from phicap.testing import random_images as random_images
from phicap.testing import random_regions as random_regions
from phicap.utils.settings import with_values

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
FEW_SCENES = ["data.scenes.train=60", "data.scenes.val=12", "data.scenes.test=12"]
TINY = [*FEW_SCENES, "model.width=24", "train.epochs=3", "train.batch_size=20"]
TINY_SWELL = ["model=swell_shrink", *TINY, "model.k=6", "model.swell.width=24"]
TINY_SWELL += ["train.epochs=14", "train.monitor=loss"]
TINY_SWELL += [f"model.swell.{x}" for x in ("epochs=1", "batch_size=6", "min_confidence=0")]
# Each model with all the stages that it can have.
STAGED = {
    "flat": [*TINY, "model=flat"],
    "phi_lstm": [*TINY, "model.refine=true", "model.refine_epochs=2"],
    "swell_shrink": [
        *(*TINY_SWELL, "train.epochs=2", "model.swell.labels=captions", "model.swell.epochs=2"),
        *("model.swell.align.epochs=2", "data.scenes.train=24", "text.min_count=2"),
    ],
}
REWARDED = [*TINY, "model.attention=true", "train.epochs=1", "search.consensus=2"]
REWARDED += ["self_critical.epochs=2", "self_critical.batch_size=20"]
PRETRAINED = ("lm",)  # Its own tests give it a tiny network.
MODELS = {name: [f"model={name}"] for name in registry.MODELS.builtin if name not in PRETRAINED}
MODELS |= {f"attending {x}": [f"model={x}", "model.attention=true"] for x in ("flat", "phi_lstm")}
TIED = ("flat", "phi_lstm", "transformer")
MODELS |= {f"tied {x}": [f"model={x}", "model.tie_embeddings=true"] for x in TIED}
MODELS["word indicator"] = ["model=phi_lstm", "model.word_indicator=true"]
FEATURE_WIDTH, CHANNELS = testing.SHAPE

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real data in ../shared")
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run_cli(*arguments, java=False):
    """Runs a command in this process. Java is hidden unless asked for: METEOR is slow to start."""
    out, err = io.StringIO(), io.StringIO()
    path = {} if java else {"PATH": ""}
    with redirect_stdout(out), redirect_stderr(err), patch.dict(os.environ, path):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def make_config(*overrides):
    return Config.parse(compose_config(overrides))


def few_scenes():
    return load_captions(make_config(*FEW_SCENES).data)


def flickr8k():
    return load_captions(make_config("data=flickr8k", f"data.root={SHARED / 'flickr8k'}").data)


def tiny_model(*overrides, words="a b c", seed=0):
    """An untrained model with weights large enough to have opinions, and its search settings."""
    return testing.random_model(
        with_heads(compose_config(["model.width=6", *overrides])), words, seed
    )


def with_heads(config):
    """As many as divide a tiny width."""
    has_them = "attention_heads" in config["model"]
    return with_values(config, {"model.attention_heads": 2}) if has_them else config


def batch_of(features_BD):
    return ImageBatch(torch.arange(len(features_BD)), features_BD)


def batch_of_maps(maps_BCHW):
    return ImageBatch(torch.arange(len(maps_BCHW)), maps=maps_BCHW)


def encoder_settings(name, **keys):
    """Unless the keys say otherwise, JPEGs are decoded whole."""
    defaults = compose_config([])["encoder"] | {"reduce_jpegs": False}
    return parse_encoder(defaults | {"name": name, **keys})


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def write_densecap(path, phrases, longer_side=720):
    """`phrases` maps a file name to its (text, (x, y, width, height)), the best first."""
    results = [
        {
            "img_name": name,
            "captions": [text for text, _ in found],
            "boxes": [box for _, box in found],
            "scores": [-at for at in range(len(found))],
        }
        for name, found in phrases.items()
    ]
    Path(path).write_text(json.dumps({"opt": {"image_size": longer_side}, "results": results}))


def weights(run):
    return Path(run, "weights.safetensors").read_bytes()


def curves(run, name="history.jsonl"):
    """Without what depends on the clock."""
    lines = map(json.loads, Path(run, name).read_text().splitlines())
    return [{x: y for x, y in line.items() if "second" not in x and x != "time"} for line in lines]
