"""Opening images as a viewer shows them."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, BinaryIO, Protocol, cast, runtime_checkable

import numpy as np
from PIL import ExifTags, Image, ImageCms, PngImagePlugin, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from phicap.data.arrays import from_array
from phicap.data.shards.paths import inside_shard
from phicap.errors import ImageError, first_line
from phicap.text.caption import Box
from phicap.utils.limits import GB, MAX_FILE_BYTES, MAX_PIXELS, MAX_SIDE


@runtime_checkable
class Array(Protocol):
    """A NumPy array or a tensor."""

    @property
    def ndim(self) -> int: ...


File = str | os.PathLike[str]
ImageSource = File | Image.Image | bytes | BinaryIO | Array

HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
# Instruments write 12 bits or fewer into 16, which would show as black.
LARGEST_12_BITS = 2**12 - 1
PIXEL_LIMIT = f"the limit is {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} a side"
# How to show a photo upright, for each EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""

# Pillow's own limit is below what phones take, and it has no other setting than this one.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Pillow's limit on one chunk of a PNG's text is too low for the history that editors keep there.
# The limit on all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def as_sources(images: ImageSource | Iterable[ImageSource]) -> Iterable[ImageSource]:
    """Returns one image or several as an iterable. An array with four axes is a batch."""
    is_one = isinstance(images, str | os.PathLike | Image.Image | bytes | bytearray | memoryview)
    if is_one or hasattr(images, "read") or (isinstance(images, Array) and images.ndim != 4):
        return [cast(ImageSource, images)]
    return cast(Iterable[ImageSource], images)


def read_once(source: Any) -> File | Image.Image | bytes:
    """Returns an image's source in a form that can be opened again and again.

    A file object is read from its current position.
    """
    if hasattr(source, "read"):
        source = source.read(MAX_FILE_BYTES + 1)
        if isinstance(source, str):
            raise ImageError('Cannot read a file that was opened as text. Open it with "rb".')
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if isinstance(source, Array):
        return from_array(source)
    if not isinstance(source, str | os.PathLike | Image.Image | bytes):
        raise ImageError(f"Cannot read a {type(source).__name__} as an image.")
    return source


def open_image(source: ImageSource) -> Image.Image:
    """Returns the upright picture in sRGB, with white behind what is transparent."""
    return open_reduced(source, None)[0]


def open_reduced(source: ImageSource, side: int | None) -> tuple[Image.Image, tuple[int, int]]:
    """Returns the upright picture, and the width and height that it has at full size.

    A JPEG file is decoded at the smallest scale that leaves both sides at least `side` long.
    """
    with _opened(source) as image:
        if image is source:
            image = image.copy()
        width, height = image.size
        is_reduced = side and isinstance(image, JpegImageFile) and image.draft(None, (side, side))
        image.load()
        orientation = _orientation(image)
        image = _as_shown(image)
    # Pillow's `exif_transpose` would fail on tags that it cannot rewrite.
    if orientation in TURNS:
        image = image.transpose(TURNS[orientation])
    if not is_reduced:
        return image, image.size
    if orientation in SIDEWAYS:
        return image, (height, width)
    return image, (width, height)


def check_image(path: os.PathLike[str]) -> None:
    """Raises where `open_image` would, but decodes a JPEG at an eighth of its size."""
    with _opened(path) as image:
        image.draft(None, (1, 1))
        image.load()


def stored_frame(source: ImageSource) -> tuple[tuple[int, int], int]:
    """Returns the size of the pixels as stored, and the EXIF orientation that turns them."""
    with _opened(source) as image:
        return image.size, _orientation(image)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a photo with broken EXIF as it is stored.
        return 1


def upright_box(box: Box, orientation: int) -> Box:
    """Turns a box from fractions of the stored pixels into fractions of the picture as shown."""
    x1, y1, x2, y2 = box
    if orientation in SIDEWAYS:
        x1, y1, x2, y2 = y1, x1, y2, x2
    if orientation in (2, 3, 6, 7):
        x1, x2 = 1 - x2, 1 - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = 1 - y2, 1 - y1
    return x1, y1, x2, y2


@contextmanager
def _opened(given: ImageSource) -> Iterator[Image.Image]:
    """Opens an image within the size limits. Any error inside the block becomes an `ImageError`."""
    content = read_once(given)
    source = f"the {len(content):,} bytes" if isinstance(content, bytes) else content
    try:
        with nullcontext(content) if isinstance(content, Image.Image) else _open(content) as image:
            width, height = image.size
            if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
                raise ValueError(f"it is {width:,} × {height:,}, and {PIXEL_LIMIT}")
            if width * height == 0:
                raise ValueError("it has no pixels")
            yield image
    except UnidentifiedImageError as error:
        raise ImageError(f"Cannot read {source}: not an image in a known format.") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"Cannot read {source}: it is too large; {PIXEL_LIMIT}.") from error
    except Exception as error:  # For a damaged file, each decoder raises errors of its own.
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"Cannot read {source}: {cause.rstrip('.')}.") from error


def _open(source: File | bytes) -> Image.Image:
    """Opens a file with Pillow, and loads the HEIC plugin only if the file needs it."""
    if not isinstance(source, bytes) and (inside := inside_shard(source)):
        source = inside.read()
    size = len(source) if isinstance(source, bytes) else os.path.getsize(source)
    path = io.BytesIO(source) if isinstance(source, bytes) else source
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it takes {size:,} bytes, and the limit is {MAX_FILE_BYTES // GB} GB")
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            if file.read(12)[8:] not in HEIF_BRANDS:
                raise
    try:
        from pillow_heif import register_heif_opener
    except ImportError as error:
        fix = "In phicap's folder, run: pip install '.[heic]'"
        raise ValueError(f"HEIC needs pillow-heif. {fix}") from error
    register_heif_opener()
    return Image.open(path)


def _as_shown(image: Image.Image) -> Image.Image:
    """Returns the image in 8-bit sRGB, with white behind what is transparent.

    Pixels that are right already are not copied, because a photo may take a gigabyte.
    """
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _in_8_bits(image)
    if image.has_transparency_data:
        clear = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(clear, mask=clear)
    if profile and image.mode in ("RGB", "CMYK"):
        with suppress(ImageCms.PyCMSError, OSError):  # Viewers ignore an unusable profile too.
            embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(embedded):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, embedded, srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Scales deep grey to 8 bits. Pillow would clip it at 255, which turns most pictures white."""
    grey = np.asarray(image)
    levels = np.nan_to_num(grey.astype(np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(levels.max())
    if image.mode == "F":
        white = max(brightest, 1)
    else:
        white = max(brightest, 255 if brightest <= LARGEST_12_BITS else 2**16 - 1)
    levels *= 255 / white
    if "transparency" in image.info:
        levels[grey == image.info["transparency"]] = 255
    return Image.fromarray(levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8))
