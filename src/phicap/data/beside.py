"""The captions that lie with some photos: in a caption file of their folder, or beside each."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.caption_files import CaptionFile, read_caption_files, whole_folder
from phicap.data.content import accepted
from phicap.data.discovery import NoCaptions
from phicap.data.readers.sidecars import find_sidecars, join_paragraphs, read_sidecars
from phicap.data.results import ResultsKeys, with_results_advice
from phicap.errors import PhicapError

log = logging.getLogger(__name__)


def captions_beside(
    photos: Sequence[Path], folders: Sequence[Path], keys: ResultsKeys
) -> dict[Path, list[str]]:
    """Returns the captions that lie with the photos, by each photo's path.

    `folders` are read as `data=custom` reads them. A photo outside them may have a text file of its
    own beside it.
    """
    captions: dict[Path, list[str]] = {}
    for folder in folders:
        captions |= captions_by_photo(files_of_folder(folder, keys))
    other_photos = defaultdict(list)
    for photo in photos:
        if not any(map(photo.is_relative_to, folders)) and photo.is_file():
            other_photos[photo.parent].append(photo.name)
    for folder, names in other_photos.items():
        captions |= _sidecar_captions(folder, names, keys)
    return captions


def files_of_folder(folder: Path, keys: ResultsKeys) -> list[CaptionFile]:
    """Returns the caption files that lie in a folder, which may be none."""
    try:
        return read_caption_files(folder, keys)
    except NoCaptions:
        return []
    except PhicapError as error:
        raise PhicapError(
            f"{with_results_advice(error)}\nOr name the caption file, with --images FOLDER. To "
            "check captions that a model writes, add --run everyday."
        ) from error


def captions_by_photo(files: Sequence[CaptionFile]) -> dict[Path, list[str]]:
    captions: dict[Path, list[str]] = {}
    for file in files:
        for entry in file.entries:
            if entry.photo and entry.caption:
                captions.setdefault(entry.photo, []).append(entry.caption)
    return captions


def _sidecar_captions(folder: Path, names: list[str], keys: ResultsKeys) -> dict[Path, list[str]]:
    data = whole_folder(folder, keys)
    files = [path.name for path in folder.iterdir()]
    captions: dict[Path, list[str]] = defaultdict(list)
    for sidecars in find_sidecars(names, files).values():
        try:
            listing = read_sidecars(folder, sidecars, data.encoding)
            if not listing.has_text:
                continue
            join_paragraphs(listing, data.columns)
            accepted(listing, data.columns)
        except PhicapError as error:
            raise with_results_advice(error) from error
        log.info("Checking the captions of %s.", listing.described)
        for name, image in zip(sidecars, listing.images, strict=True):
            captions[folder / name] += image.captions
    return captions
