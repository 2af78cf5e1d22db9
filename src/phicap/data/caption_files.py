"""A data set's caption files, caption by caption, each with its photo. `phicap check` reads these.

Nothing is split or left out here, so that the files can be written back.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from phicap.data.assembly import photo_files
from phicap.data.folders import images_in
from phicap.data.locating import photos_beside, photos_in
from phicap.data.results import Results, ResultsKeys, read_results
from phicap.data.settings import DataSettings
from phicap.data.sources import read_listings
from phicap.data.structure import Structure
from phicap.errors import PhicapError, some
from phicap.utils.settings import parse_settings, read_config

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One caption of a file."""

    key: str
    """What the file knows the image by."""
    name: str
    photo: Path | None
    """The photo, or None if it is missing."""
    caption: str


@dataclass(frozen=True)
class CaptionFile:
    path: Path
    """The file, the first of its shards, or the folder in which a text lies beside each photo."""
    structure: Structure
    entries: list[Entry]
    encoding: str | None
    missing: str | None
    """An error that names the missing photos, if there are any."""


def read_caption_file(path: Path, images: Path | None, keys: ResultsKeys) -> CaptionFile:
    """Reads one file. Its photos are inside it, below `images`, or else near the file."""
    results = read_results(path, keys)
    names = [result.file_name or str(result.image_id).strip() for result in results.captions]
    photos = _photos(results, names, images)
    entries = [
        Entry(result.key, name, photo, result.caption)
        for result, name, photo in zip(results.captions, names, photos, strict=True)
    ]
    where = f"in {images}" if images else "here. Name their folder with --images FOLDER"
    missing = _missing(path, entries, where)
    if not any(photos):
        raise PhicapError(missing)
    assert results.structure
    return CaptionFile(path, results.structure, entries, keys.encoding, missing)


def _photos(results: Results, names: list[str], images: Path | None) -> list[Path | None]:
    inside = [result.photo for result in results.captions]
    if any(inside):
        return inside
    # Karpathy's format gives a photo's folder apart from its name.
    if results.structure and results.structure.kind == "karpathy":
        names = [result.key for result in results.captions]
    if images:
        return photos_in(images, names)
    photos = photos_beside(results.path, names)
    folder = results.path.parent
    return photos_in(folder, names) if not any(photos) and images_in(folder) else photos


def whole_folder(folder: Path, keys: ResultsKeys) -> DataSettings:
    """Returns the settings that read `folder` as a user's data set, with nothing held out."""
    whole = {"name": "custom", "root": folder, "val_share": 0, "test_share": 0}
    values = read_config("config")["data"] | whole | keys.model_dump()
    return parse_settings(DataSettings, values, "data")


def read_caption_files(folder: Path, keys: ResultsKeys) -> list[CaptionFile]:
    """Reads the caption files that `data=custom` finds in a folder, or raises `NoCaptions`."""
    listings, root, photos = read_listings(whole_folder(folder, keys))
    files = []
    for listing in listings:
        log.info("Checking the captions of %s.", listing.described)
        for line in listing.notes:
            log.warning("%s: %s.", listing.source, line.replace("data.parts", "results.parts"))
        entries = [
            Entry(image.key, image.name, photos.folder / file if file else None, caption)
            for image, file in zip(listing.images, photo_files(listing, root, photos), strict=True)
            for caption in image.captions
        ]
        missing = _missing(listing.source, entries, f"in {folder}")
        files.append(
            CaptionFile(listing.source, listing.structure, entries, keys.encoding, missing)
        )
    return files


def _missing(path: Path, entries: list[Entry], where: str) -> str | None:
    names = list(dict.fromkeys(entry.name for entry in entries if not entry.photo))
    if not names:
        return None
    return f"{len(names):,} of the photos of {path} ({some(names)}) are not {where}."
