"""JPEGs of 12 megapixels, made from a data set's photos."""

from pathlib import Path

import numpy as np
from PIL import Image

SIZE = (4000, 3000)
NOISE = np.random.default_rng(0).normal(0, 4, (*SIZE[::-1], 1)).astype(np.int16)


def enlarge(photo: Path, target: Path) -> None:
    """Noise, as from a sensor, gives the file a phone photo's weight of 2 to 3 MB."""
    with Image.open(photo) as image:
        pixels = np.asarray(image.convert("RGB").resize(SIZE))
    Image.fromarray((pixels + NOISE).clip(0, 255).astype(np.uint8)).save(target, quality=90)
