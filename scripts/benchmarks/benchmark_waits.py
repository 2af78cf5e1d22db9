"""The waits that users feel, each as a ratio to a baseline in the same run.

    python scripts/benchmarks/benchmark_waits.py PHOTOS [--only JOB…]

PHOTOS is a folder with at least 32 photos. It takes about five minutes on two cores, once the
models are downloaded. Run nothing else meanwhile. The two sides of a job take turns, and each
side's median counts.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from benchmark_everyday import PROMPT, SMOLVLM
from PIL import Image

from phicap import Captioner, show_config
from phicap.cli.job import set_up_process
from phicap.data.folders import images_in
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.base import Encoder, default_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.weights import built_from, read_weights
from phicap.pipelines.config import Config
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import EVERYDAY
from phicap.training.settings import product_type
from phicap.utils.devices import limit_threads
from phicap.utils.files import write_json

PHOTOS, HUB_PHOTOS, BATCH, SCORED_IMAGES = 32, 2, 16, 1000


class Job(NamedTuple):
    name: str
    ours: Callable[[], object]
    baseline: Callable[[], object]
    turns: int
    must_agree: bool = False


def python(*arguments: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def caption(photos: Sequence[Path], scratch: Path) -> Iterator[Job]:
    ours = python("-m", "phicap", "caption", photos[0], "device=cpu")
    yield Job("phicap caption / import torch", ours, python("-c", "import torch"), 5)


def score(photos: Sequence[Path], scratch: Path) -> Iterator[Job]:
    """On random captions, whose words are as skewed as real ones."""
    words, rng = RunFolder(EVERYDAY).vocabulary().words, random.Random(0)
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def records(each: int) -> list[dict[str, Any]]:
        ids = [image for image in range(SCORED_IMAGES) for _ in range(each)]
        texts = (" ".join(rng.choices(words, weights, k=11)).capitalize() + "." for _ in ids)
        return [{"image_id": x, "caption": text} for x, text in zip(ids, texts, strict=True)]

    write_json(results := scratch / "results.json", records(1))
    write_json(references := scratch / "references.json", {"annotations": records(5)})
    ours = python("-m", "phicap", "score", results, "--references", references, "--no-meteor")
    yield Job("phicap score --no-meteor / import torch", ours, python("-c", "import torch"), 5)


def features(photos: Sequence[Path], scratch: Path) -> Iterator[Job]:
    from transformers import SiglipImageProcessor, SiglipVisionConfig, SiglipVisionModel

    model = built_from(
        SiglipVisionModel, SiglipVisionConfig(), read_weights(WEIGHTS.fetch())
    ).eval()
    processor, cpu = SiglipImageProcessor(), torch.device("cpu")

    @torch.no_grad()
    def theirs() -> None:
        for start in range(0, PHOTOS, BATCH):
            batch = [Image.open(path).convert("RGB") for path in photos[start : start + BATCH]]
            model(**processor(batch, return_tensors="pt"))

    def extract(encoder: Encoder) -> None:
        FeatureStore(encoder).fill(photos[:PHOTOS])

    has_bfloat16 = product_type(Config.parse(show_config()).train, cpu) == torch.bfloat16
    for precision in ("float32", "bfloat16")[: 1 + has_bfloat16]:
        encoder = default_encoder("siglip_base", cpu, precision=precision)
        ours = partial(uncached, scratch, partial(extract, encoder))
        yield Job(f"SigLIP's features, {precision} / transformers, float32", ours, theirs, 2)


def hub(photos: Sequence[Path], scratch: Path) -> Iterator[Job]:
    from transformers import AutoModelForImageTextToText, AutoProcessor

    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    asked = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(asked, add_generation_prompt=True)
    captioner = Captioner.load(f"hf:{SMOLVLM}", {"device": "cpu", "search.split_images": False})

    def theirs(path: Path) -> str:
        inputs = processor(
            text=prompt, images=[Image.open(path).convert("RGB")], return_tensors="pt"
        )
        ids = model.generate(**inputs, max_new_tokens=60)[0, inputs["input_ids"].shape[1] :]
        return " ".join(processor.decode(ids, skip_special_tokens=True).split())

    few = photos[:HUB_PHOTOS]
    ours = partial(uncached, scratch, lambda: [x.text for x in captioner.caption(few)])
    yield Job("SmolVLM through phicap / transformers", ours, lambda: [*map(theirs, few)], 3, True)


def uncached(scratch: Path, work: Callable[[], object]) -> object:
    with patch.dict(os.environ, PHICAP_CACHE=tempfile.mkdtemp(dir=scratch)):
        return work()


def timed(job: Job) -> str:
    sides, seconds = (job.ours, job.baseline), ([], [])  # type: ignore[var-annotated]
    results = [side() for side in sides]  # Untimed, since the first call loads the rest.
    for _ in range(job.turns):
        for side, times in zip(sides, seconds, strict=True):
            started = time.perf_counter()
            side()
            times.append(time.perf_counter() - started)
    ours, baseline = map(statistics.median, seconds)
    agreed = f", {'the same' if results[0] == results[1] else 'OTHER'} results" * job.must_agree
    return f"{job.name}: {ours:.2f} s / {baseline:.2f} s = {ours / baseline:.2f}{agreed}"


JOBS = {job.__name__: job for job in (caption, score, features, hub)}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    options = parser.parse_args()
    if len(paths := [options.photos / name for name in images_in(options.photos)]) < PHOTOS:
        parser.error(f"{options.photos} has fewer than {PHOTOS} photos.")
    set_up_process()  # The baselines too get what that does for speed.
    limit_threads()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            for each in JOBS[name](paths, Path(folder)):
                print(timed(each), flush=True)
