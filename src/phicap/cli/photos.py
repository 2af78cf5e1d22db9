"""Finds the photos that a command's arguments name."""

import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)


def find_images(names: list[str]) -> tuple[list[str], list[str]]:
    """Returns the images that `names` stand for, and the errors, which it has logged."""
    images = []
    errors = []
    for name in names:
        found, failures = _images_named(name)
        images += found
        errors += failures
        if not found and not failures:
            errors.append(f"There are no images in {name}.")
    for error in errors:
        log.error("%s", error)
    return images, errors


def _images_named(name: str) -> tuple[list[str], list[str]]:
    """A folder stands for its photos or, if it has none, for those inside its shards."""
    from phicap.data.folders import files_in, is_image_name
    from phicap.data.shards.index import is_shard_name

    if not os.path.isdir(name):
        return _inside([Path(name)]) if is_shard_name(name) else ([name], [])
    unlisted: list[OSError] = []
    files = list(files_in(Path(name), unlisted.append))
    errors = [f"Cannot list {error.filename}: {error.strerror}." for error in unlisted]
    if photos := [str(Path(name, file)) for file in files if is_image_name(file)]:
        return photos, errors
    photos, damaged = _inside([Path(name, file) for file in files if is_shard_name(file)])
    return photos, errors + damaged


def _inside(shards: list[Path]) -> tuple[list[str], list[str]]:
    from phicap.data.shards.index import index_all
    from phicap.data.shards.paths import photos_of

    damaged = index_all(shards)
    photos = [str(photo) for shard in shards if shard not in damaged for photo in photos_of(shard)]
    return photos, list(map(str, damaged.values()))
