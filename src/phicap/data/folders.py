"""Walking users' folders."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
)

log = logging.getLogger(__name__)


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def _warn(error: OSError) -> None:
    log.warning("Cannot list %s: %s.", error.filename, error.strerror)


def files_in(
    folder: Path,
    on_error: Callable[[OSError], None] = _warn,
    skips: Callable[[str, list[str]], bool] = lambda folder, files: False,
) -> Iterator[str]:
    """Yields the files below `folder`, relative to it and in a stable order, except hidden ones.

    Links to folders are followed, because that is how clusters share data sets, but none twice.
    `skips` is given each folder and its files, and may leave it out with all that lies below it.
    """
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or skips(parent, files):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + name for name in sorted(files) if not name.startswith("."))


def images_in(folder: Path, on_error: Callable[[OSError], None] = _warn) -> list[str]:
    return list(filter(is_image_name, files_in(folder, on_error)))
