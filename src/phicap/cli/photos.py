"""Finds the photos that a command's arguments name."""

import logging
import os
from pathlib import Path

from phicap.data.folders import images_in

log = logging.getLogger(__name__)


def find_images(names: list[str]) -> tuple[list[str], list[str]]:
    """Returns the images that `names` stand for, and the errors, which it has logged."""
    images = []
    errors = []
    for name in names:
        unlisted: list[OSError] = []
        found = [name]
        if os.path.isdir(name):
            found = [str(Path(name, file)) for file in images_in(Path(name), unlisted.append)]
        images += found
        errors += [f"Cannot list {error.filename}: {error.strerror}." for error in unlisted]
        if not found and not unlisted:
            errors.append(f"There are no images in {name}.")
    for error in errors:
        log.error("%s", error)
    return images, errors
