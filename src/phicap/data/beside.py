"""The captions that lie with some photos: in a caption file of their folder, or beside each."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.content import accepted
from phicap.data.discovery import NoCaptions
from phicap.data.readers.sidecars import find_sidecars, join_paragraphs, read_sidecars
from phicap.data.results import ResultsKeys, with_results_advice
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.errors import PhicapError
from phicap.utils.settings import parse_settings, read_config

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
        captions |= _folder_captions(folder, keys)
    other_photos = defaultdict(list)
    for photo in photos:
        if not any(map(photo.is_relative_to, folders)) and photo.is_file():
            other_photos[photo.parent].append(photo.name)
    for folder, names in other_photos.items():
        captions |= _sidecar_captions(folder, names, keys)
    return captions


def _settings(folder: Path, keys: ResultsKeys) -> DataSettings:
    """Returns the settings that read `folder` as a user's data set, with nothing held out."""
    whole = {"name": "custom", "root": folder, "val_share": 0, "test_share": 0}
    values = read_config("config")["data"] | whole | keys.model_dump()
    return parse_settings(DataSettings, values, "data")


def _folder_captions(folder: Path, keys: ResultsKeys) -> dict[Path, list[str]]:
    try:
        captions = load_captions(_settings(folder, keys), open_photos=False)
    except NoCaptions:
        return {}
    except PhicapError as error:
        raise PhicapError(
            f"{with_results_advice(error)}\nOr name the caption file, with --images FOLDER. To "
            "check captions that a model writes, add --run everyday."
        ) from error
    log.info("Checking the captions of %s.", ", ".join(captions.files))
    return {image.path: list(image.captions) for image in captions.images}


def _sidecar_captions(folder: Path, names: list[str], keys: ResultsKeys) -> dict[Path, list[str]]:
    data = _settings(folder, keys)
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
