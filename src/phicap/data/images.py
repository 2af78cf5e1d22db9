"""Opening images as a viewer shows them, and finding them in folders."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from phicap.errors import ImageError, first_line
from phicap.text.caption import Box

ImageSource = str | os.PathLike[str] | Image.Image

SUFFIXES = {".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def open_image(source: ImageSource) -> Image.Image:
    """The upright picture in RGB, with white behind what is transparent."""
    with _opened(source) as image:
        return _as_shown(image)


def stored_frame(source: ImageSource) -> tuple[tuple[int, int], int]:
    """The size of the pixels as they are stored, and the EXIF orientation that turns them."""
    with _opened(source) as image:
        return image.size, image.getexif().get(ExifTags.Base.Orientation, 1)


def upright_box(box: Box, orientation: int) -> Box:
    """From fractions of the stored pixels to fractions of the picture as it is shown."""
    x1, y1, x2, y2 = box
    if orientation in (5, 6, 7, 8):
        x1, y1, x2, y2 = y1, x1, y2, x2
    if orientation in (2, 3, 6, 7):
        x1, x2 = 1 - x2, 1 - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = 1 - y2, 1 - y1
    return x1, y1, x2, y2


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    try:
        with (
            nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as image
        ):
            yield image
    except UnidentifiedImageError as error:
        raise ImageError(f"Cannot read {source}: not an image in a known format.") from error
    # Pillow's decoders raise all of these for damaged files.
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"Cannot read {source}: {cause.rstrip('.')}.") from error


def _as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow would clip 16-bit grey at 255, which turns most pictures white.
        grey = np.asarray(image)
        clear = grey == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, grey >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def images_in(folder: Path) -> list[Path]:
    """The image files below `folder`, in a stable order, past hidden files and folders."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in SUFFIXES)
    return found
