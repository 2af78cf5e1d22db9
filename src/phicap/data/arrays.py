"""NumPy arrays and tensors as images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phicap.errors import ImageError

CHANNELS = (1, 3, 4)
ROUNDING = 0.05  # Resizing overshoots a little.


def from_array(array: Any) -> Image.Image:
    """Returns the image that an array or tensor holds.

    It may be grey, RGB or RGBA, in whole numbers up to 255 or in fractions up to 1. The caller must
    turn OpenCV's BGR into RGB.
    """
    is_tensor = hasattr(array, "detach")
    if is_tensor:
        tensor = array.detach().cpu()
        if tensor.is_floating_point():
            tensor = tensor.float()
        array = tensor.numpy()
    pixels = np.asarray(array)
    what = f"an array of shape {pixels.shape}"
    if _has_channels_first(pixels, is_tensor):
        pixels = np.moveaxis(pixels, 0, 2)
    has_image_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in CHANNELS)
    if not pixels.size or not has_image_shape:
        raise ImageError(
            f"Cannot read {what}: an image has a height, a width and 1, 3 or 4 channels."
        )
    levels = _levels(pixels, what)
    if levels.shape[2:] == (1,):
        levels = levels.squeeze(2)
    return Image.fromarray(levels)


def _has_channels_first(pixels: NDArray[Any], is_tensor: bool) -> bool:
    if pixels.ndim != 3 or len(pixels) not in CHANNELS:
        return False
    # Where either end could be the channels, each library's own habit decides.
    return is_tensor or pixels.shape[2] not in CHANNELS


def _levels(pixels: NDArray[Any], what: str) -> NDArray[np.uint8]:
    """Returns the pixels as levels from 0 to 255. `what` names the array in a message."""
    if pixels.dtype.kind not in "buif":
        raise ImageError(f"Cannot read {what}: it holds {pixels.dtype}.")
    white = 255 if pixels.dtype.kind in "ui" else 1
    margin = ROUNDING if pixels.dtype.kind == "f" else 0.0
    low, high = pixels.min(), pixels.max()
    if not -margin <= low <= high <= white + margin:
        raise ImageError(
            f"Cannot read {what}: its {pixels.dtype} values go from {low:g} to {high:g}, not from "
            f"0 to {white}. Give the image as uint8, before any normalising."
        )
    if white == 1:
        pixels = (255 * pixels.astype(np.float32).clip(0, 1)).round()
    return pixels.astype(np.uint8)
