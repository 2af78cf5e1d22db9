"""Opening images as a viewer shows them, and finding them in folders."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from phicap.errors import ImageError, first_line

ImageSource = str | os.PathLike[str] | Image.Image

SUFFIXES = {".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def open_image(source: ImageSource) -> Image.Image:
    """The upright picture in RGB, with white behind what is transparent."""
    try:
        if isinstance(source, Image.Image):
            return _as_shown(source)
        with Image.open(source) as image:
            return _as_shown(image)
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
