"""Times reading, the start of training and captioning, at two sizes, on generated data.

    python scripts/benchmarks/benchmark_data.py [--images 123000] [--photos 5000]

Each job runs in a process of its own, from its start, at the full size and at a tenth. It takes
about six minutes, and 1 GB in the temporary folder. Run nothing else meanwhile.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarking.generated import FEATURE_WIDTH, sentences, split_of

PHICAP = [sys.executable, "-m", "phicap"]
UNTIL_FIRST_STEP = """
import os, sys
from torch.optim.optimizer import register_optimizer_step_post_hook
from phicap.cli.main import main
register_optimizer_step_post_hook(lambda *_: os._exit(0))
sys.exit(main(sys.argv[1:]) or "Training took no step.")
"""
Measure = tuple[float, float]
"""Seconds, and peak gigabytes."""


def generate(folder: Path, count: int) -> None:
    """The same set as a Karpathy split file, as COCO's own files and as a table."""
    captions = sentences()
    (folder / "photos").mkdir(parents=True)
    images = []
    rows: list[tuple[int, str, str, str]] = []
    for number in range(count):
        name = f"COCO_train2014_{number:012}.jpg"
        (folder / "photos" / name).touch()
        split = split_of(number)
        texts = [next(captions) for _ in range(5 + (number % 61 == 2))]
        records = [
            {"tokens": text.lower()[:-1].split(), "raw": text, "imgid": number, "sentid": at}
            for at, text in enumerate(texts, len(rows))
        ]
        ids = {"imgid": number, "cocoid": number, "sentids": [x["sentid"] for x in records]}
        images.append({"filename": name, "split": split, "sentences": records, **ids})
        rows += [(number, name, text, split) for text in texts]
    (folder / "dataset_coco.json").write_text(json.dumps({"images": images}))
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "image", "caption", "split"), *rows])
    for split in ("train", "val", "test"):
        its = [row for row in rows if row[3] == split]
        content = {
            "images": list({x[0]: {"id": x[0], "file_name": x[1]} for x in its}.values()),
            "annotations": [
                {"image_id": x[0], "id": at, "caption": x[2]} for at, x in enumerate(its)
            ],
        }
        (folder / f"captions_{split}2014.json").write_text(json.dumps(content))
    features = np.random.default_rng(0).random((count, FEATURE_WIDTH), np.float32)
    np.savez(folder / "features", names=np.unique([x[1] for x in rows]), features=features)


def measure(command: Sequence[object]) -> Measure:
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as notes:
        job = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=notes)
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            notes.seek(0)
            sys.exit(notes.read())
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9  # Linux counts kibibytes.


def data_jobs(folder: Path, count: int) -> dict[str, Measure]:
    # Apart, because a child's peak memory starts at its parent's.
    measure([sys.executable, __file__, "--generate", folder, "--images", count])
    data = ["data=custom", f"data.root={folder}"]
    files = ("dataset_coco.json", "captions_train2014.json", "captions.csv")
    found = {
        f"`phicap data --quick` on `{file}`": measure(
            [*PHICAP, "data", "--quick", *data, f"data.captions={folder / file}"]
        )
        for file in files
    }
    train = [sys.executable, "-c", UNTIL_FIRST_STEP, "train", *data, f"run_dir={folder / 'run'}"]
    train += [f"data.captions={folder / files[0]}", f"data.features={folder / 'features.npz'}"]
    found["To phi-LSTM's first step, chunking first"] = measure(train)
    found["To its first step, chunks cached"] = measure(train)
    return found


def captioning(folder: Path, count: int, run: Path) -> dict[str, Measure]:
    folder.mkdir()
    Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).convert("RGB").save(folder / "0.jpg")
    for number in range(1, count):
        shutil.copy(folder / "0.jpg", folder / f"{number}.jpg")
    return {"`phicap caption`": measure([*PHICAP, "caption", folder, "--run", run])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=123_000)
    parser.add_argument("--photos", type=int, default=5000, help="to caption")
    parser.add_argument("--generate", type=Path, metavar="FOLDER", help="only write the data")
    options = parser.parse_args()
    if options.generate:
        return generate(options.generate, options.images)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["PHICAP_CACHE"] = str(scratch / "cache")
        # The cheapest encoder, so that it does not hide how the rest grows.
        scenes = ["data.scenes.train=300", "data.scenes.val=10", "train.monitor=loss"]
        measure([*PHICAP, "train", *scenes, f"run_dir={scratch / 'run'}"])
        tenth, whole = (
            data_jobs(scratch / f"data-{part}", options.images // part)
            | captioning(scratch / f"photos-{part}", options.photos // part, scratch / "run")
            for part in (10, 1)
        )
    print("| Job | Time | Memory | At a tenth | Ratio of times |\n|---|---|---|---|---|")
    for job, (seconds, memory) in whole.items():
        small = f"{tenth[job][0]:.1f} s, {tenth[job][1]:.2f} GB"
        ratio = seconds / tenth[job][0]
        print(f"| {job} | {seconds:.0f} s | {memory:.2f} GB | {small} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
