"""The jobs. Each prepares its work for phicap or for the baseline, and leaves it to be timed."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from torch.utils.flop_counter import FlopCounterMode

from benchmarking import arithmetic, tutorial
from benchmarking.photos import enlarge
from phicap.chunking.chunkers.base import load_chunker
from phicap.data.sources import load_captions
from phicap.data.table import Images
from phicap.errors import PhicapError
from phicap.inference.trained import TrainedRun
from phicap.inputs.batch import ImageTable
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.hub_files import fetch
from phicap.inputs.source import EncoderSource
from phicap.inputs.split import Split
from phicap.launch.overrides import compose_config
from phicap.metrics.scores import Scorer
from phicap.models.base import InputShape
from phicap.models.registry import build_model
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import caption_all
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.pairs import caption_pairs
from phicap.pipelines.setup import input_setup
from phicap.pipelines.word_counts import training_vocabulary
from phicap.training.examples import Examples
from phicap.training.loop import fit

SCORED_IMAGES = 5000


class Work(NamedTuple):
    run: Callable[[], Any]
    """What it returns must be the same for phicap and the baseline, unless it is None."""
    operations: Callable[[], int] | None = None
    precision: str = "float32"


@dataclass(frozen=True)
class Setting:
    overrides: Sequence[str]
    scratch: Path
    baseline: bool = False
    share: float = 1
    """Of the images."""

    def config(self, *more: str) -> Config:
        return Config.parse(compose_config([*self.overrides, "device=cpu", *more]))

    def part(self, count: int) -> slice:
        return slice(max(1, round(self.share * count)))


def prepare(setting: Setting, models: Sequence[str], photos: int) -> None:
    """Trains the runs that search, and writes the large photos."""
    for name in models:
        train = ["train", *setting.overrides, f"model={name}", "train.epochs=2"]
        _call("-m", "phicap", *train, "train.monitor=loss", f"run_dir={setting.scratch / name}")
    for at, image in enumerate(load_captions(setting.config().data).require("train")[:photos]):
        enlarge(image.path, setting.scratch / f"{at}.jpg")


def split_of(setting: Setting, split: str) -> tuple[Images, ImageTable]:
    config = setting.config()
    listed = load_captions(config.data)
    setup = input_setup(config, Fingerprints(listed, config.data, config.model))
    source = EncoderSource(setup, {"features"}, grid=0)
    images = source.extract(listed, [split]).require(split)
    images = images[setting.part(len(images))]
    return images, source.table(images)


def training(setting: Setting, name: str, precision: str) -> Work:
    config = setting.config(f"model={name}", f"train.precision={precision}", "train.epochs=1")
    images, table = split_of(setting, "train")
    torch.manual_seed(config.seed)
    vocabulary = training_vocabulary(load_captions(config.data), config.text)
    model: Any = build_model(config.model, vocabulary, InputShape(table[[0]].features.shape[1]))
    chunker = load_chunker(config.chunker) if model.reads_phrases else None
    pairs = caption_pairs(images.texts, model, chunker, config.text)
    examples = Examples.of(model, Split.of(images, pairs, table))
    model.prepare(examples.examples)
    model.standardise(table)
    if setting.baseline:
        return Work(lambda: tutorial.train_epoch(model, examples, config.train))

    def epoch() -> None:
        one_caption = replace(examples, examples=examples.examples[:1])
        fit(model, examples, one_caption, None, config.train, lambda _: None)

    return Work(epoch, lambda: arithmetic.of_training(model, examples.examples), precision)


def search(setting: Setting, name: str, **beams: int) -> Work:
    path = setting.scratch / name
    widths = {f"search.{key}": width for key, width in beams.items()}
    run, (_, features) = (
        TrainedRun.load(path, {"device": "cpu", **widths}),
        split_of(setting, "val"),
    )
    model: Any = run.model
    if setting.baseline:
        return Work(lambda: tutorial.captions(model, features[range(len(features))], run.search))

    def operations() -> int:
        with FlopCounterMode(display=False) as counter:
            caption_all(model, run.search, features)
        return int(counter.get_total_flops())

    return Work(lambda: caption_all(model, run.search, features), operations)


def scoring(setting: Setting) -> Work:
    """Each image's first caption is scored against its others."""
    images = load_captions(setting.config().data).require("train")[:SCORED_IMAGES]
    images = images[setting.part(len(images))]
    captions, references = [x.captions[0] for x in images], [x.captions[1:] for x in images]

    def ours() -> list[float]:
        scores = Scorer(references).statistics([captions], meteor=False)[0].scores()
        return [round(scores[name] or 0, 4) for name in ("bleu_4", "rouge_l", "cider")]

    def theirs() -> list[float]:
        given = {at: [{"caption": x} for x in texts] for at, texts in enumerate(references)}
        tokenize = PTBTokenizer().tokenize
        pair = tokenize(given), tokenize({at: [{"caption": x}] for at, x in enumerate(captions)})
        with contextlib.redirect_stdout(io.StringIO()):
            bleu, rouge, cider = (x().compute_score(*pair)[0] for x in (Bleu, Rouge, Cider))
        return [round(100 * float(score), 4) for score in (bleu[3], rouge, cider)]

    return Work(theirs if setting.baseline else ours)


def extraction(setting: Setting) -> Work:
    photos = sorted(setting.scratch.glob("*.jpg"))
    photos = photos[setting.part(len(photos))]
    encoder = load_encoder(setting.config().encoder, torch.device("cpu"))
    network, steps = encoder.network, encoder.preprocessing

    def ours() -> None:
        with patch.dict(os.environ, PHICAP_CACHE=tempfile.mkdtemp(dir=setting.scratch)):
            FeatureStore(encoder).features(photos)

    @torch.no_grad()
    def theirs() -> None:
        for path in photos:
            image = Image.open(path).convert("RGB").resize((steps.size, steps.size))
            pixels = (np.asarray(image) / 255 - steps.mean) / steps.std
            network(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None])

    return Work(theirs if setting.baseline else ours)


def first_caption(setting: Setting) -> Work:
    photo = setting.scratch / "0.jpg"
    if not setting.baseline:
        return Work(lambda: _call("-m", "phicap", "caption", photo, "device=cpu"))
    folder = fetch(WEIGHTS.repository, WEIGHTS.revision)
    return Work(lambda: _call(Path(__file__).with_name("encode_photo.py"), folder, photo))


def _call(*arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise PhicapError(done.stderr.strip())
