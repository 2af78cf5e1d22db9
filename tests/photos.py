"""Seeded pictures that are as detailed as photos, and data sets of them."""

from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = "red green blue yellow black white".split()
THINGS = "kite goat boat tram oven duck barn".split()
SMALL = ["encoder=pixels", "model.width=8", "train.epochs=1"]


def photo(seed, size=(160, 120)):
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size)
        for side in (5, 24)
    ]
    return Image.blend(*layers, 0.4)


def caption(seed):
    return f"A {COLOURS[seed % 6]} {THINGS[seed % 7]} near a {THINGS[seed // 7 % 7]}."


def save(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return Path(path)


def copy_of(seed):
    """Smaller, and squashed."""
    return photo(seed).resize((96, 96))


def write_set(folder, rows):
    """Each row has a file name, its picture, its caption and, if the set has them, its split."""
    lines = ["image,caption" + ",split" * (len(rows[0]) == 4)]
    for name, image, *rest in rows:
        save(image, Path(folder, name))
        lines.append(",".join([name, *rest]))
    Path(folder, "captions.csv").write_text("\n".join(lines))
    return ["data=custom", f"data.root={folder}"]


def overlapping_set(folder="own"):
    """Three of its eight test photos, and one of four validation photos, are training photos."""
    rows = [(f"patient-{n}.png", photo(n), caption(n), "train") for n in range(12)]
    for split, copies, others in (("val", [5], range(20, 23)), ("test", range(3), range(30, 35))):
        rows += [(f"{split}-{n}.jpg", copy_of(n), caption(n), split) for n in copies]
        rows += [(f"{split}-{n}.jpg", photo(n), caption(n), split) for n in others]
    return write_set(folder, rows)
