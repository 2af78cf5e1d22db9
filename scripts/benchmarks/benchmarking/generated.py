"""Generated data sets of any size, in the forms that large sets come in."""

import csv
import io
import json
import random
import tarfile
from collections.abc import Iterator
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from PIL import Image

TEMPLATES = (
    "A {} {} is {}ing on the {} {} next to a {}.",
    "Two {} {}s {} in front of a {} {}.",
    "The {} with a {} {} {}s near some {}s.",
    "A close up of a {} {} and a {} on a {}.",
)
WORDS = 25_000  # About as many as COCO's captions have.
HELD_OUT = 25  # One image in so many is for validation, and one for testing, as in COCO.
FEATURE_WIDTH = 768
SAMPLES_PER_SHARD = 10_000  # This is img2dataset's default.
PICTURES = 2000


def sentences(words: int = WORDS) -> Iterator[str]:
    """Yields captions without end, whose words are as unevenly common as real ones."""
    rng = random.Random(0)
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
    known = ["".join(rng.choices(syllables, k=rng.randint(2, 3))) for _ in range(words)]
    ranks = list(accumulate(1 / rank for rank in range(1, words + 1)))
    while True:
        yield rng.choice(TEMPLATES).format(*rng.choices(known, cum_weights=ranks, k=6))


def split_of(number: int) -> str:
    return {0: "val", 1: "test"}.get(number % HELD_OUT, "train")


def write_table(folder: Path, count: int, words: int = WORDS) -> None:
    """Writes `captions.csv`, with five captions a photo, and `features.npz`. There is no photo."""
    folder.mkdir(parents=True)
    texts = sentences(words)
    names = [f"{number:07}.jpg" for number in range(count)]
    with (folder / "captions.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("image", "caption", "split"))
        for number, name in enumerate(names):
            table.writerows((name, next(texts), split_of(number)) for _ in range(5))
    features = np.random.default_rng(0).random((count, FEATURE_WIDTH), np.float32)
    np.savez(folder / "features", names=names, features=features)


def write_results(path: Path, count: int) -> None:
    """Writes a caption for each photo of `write_table`, in COCO's format."""
    texts = sentences()
    next(texts)  # Or the first result would be its own reference.
    results = [{"image_id": f"{number:07}.jpg", "caption": next(texts)} for number in range(count)]
    path.write_text(json.dumps(results))


def write_shards(folder: Path, count: int, words: int = WORDS) -> None:
    """Writes tar shards with one caption a photo. The pictures repeat, to spare the encoder."""
    folder.mkdir(parents=True)
    texts = sentences(words)
    pictures = [picture(seed, 16) for seed in range(PICTURES)]
    for shard, start in enumerate(range(0, count, SAMPLES_PER_SHARD)):
        with tarfile.open(folder / f"{shard:05}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for number in range(start, min(count, start + SAMPLES_PER_SHARD)):
                _add(archive, f"{number:09}.jpg", pictures[number % PICTURES])
                _add(archive, f"{number:09}.txt", next(texts).encode())


def picture(seed: int, side: int) -> bytes:
    """Returns a JPEG of smooth random colours."""
    colours = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(colours).resize((side, side)).save(file, "JPEG")
    return file.getvalue()


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))
