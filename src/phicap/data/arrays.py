"""NumPy arrays and tensors as images."""

from typing import Any

import numpy as np
from PIL import Image

from phicap.errors import ImageError

CHANNELS = (1, 3, 4)
ROUNDING = 0.05  # Resizing overshoots a little.


def from_array(array: Any) -> Image.Image:
    """Grey, RGB or RGBA, as whole numbers to 255 or as fractions. OpenCV's BGR must be turned."""
    if is_tensor := hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() else array
    pixels = np.asarray(array.numpy() if is_tensor else array)
    what = f"an array of shape {pixels.shape}"
    # Where either end could be the channels, each library's own habit decides.
    if (
        pixels.ndim == 3
        and len(pixels) in CHANNELS
        and (is_tensor or pixels.shape[2] not in CHANNELS)
    ):
        pixels = np.moveaxis(pixels, 0, 2)
    if not pixels.size or not (
        pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in CHANNELS)
    ):
        raise ImageError(
            f"Cannot read {what}: an image has a height, a width and 1, 3 or 4 channels."
        )
    if pixels.dtype.kind not in "buif":
        raise ImageError(f"Cannot read {what}: it holds {pixels.dtype}.")
    white = 255 if pixels.dtype.kind in "ui" else 1
    low, high, margin = pixels.min(), pixels.max(), ROUNDING * (pixels.dtype.kind == "f")
    if not -margin <= low <= high <= white + margin:
        raise ImageError(
            f"Cannot read {what}: its {pixels.dtype} values go from {low:g} to {high:g}, not from "
            f"0 to {white}. Give the image as uint8, before any normalising."
        )
    levels = pixels if white == 255 else (255 * pixels.astype(np.float32).clip(0, 1)).round()
    return Image.fromarray(
        levels.astype(np.uint8).squeeze(2) if levels.shape[2:] == (1,) else levels.astype(np.uint8)
    )
