"""Gathers the captions that `phicap check` is to check, each with its photo."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from phicap.data.beside import captions_beside, captions_by_photo, files_of_folder
from phicap.data.caption_files import CaptionFile, read_caption_file
from phicap.data.captions import problem
from phicap.data.folders import images_in
from phicap.data.formats import SUFFIXES
from phicap.data.images import ImageSource, as_sources, read_once
from phicap.data.results import ResultsKeys
from phicap.errors import ImageError, PhicapError
from phicap.utils.progress import shared_stream

Captioned = tuple[ImageSource, str]
Keys = Mapping[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckInputs:
    captions: list[Captioned]
    detector_keys: Keys
    errors: list[str] = field(default_factory=list)
    files: Sequence[CaptionFile] = ()
    """The files that hold the captions, if those are one data set's, which can be written back."""
    root: Path = Path()
    """The folder below which those files lie."""


def is_results_file(source: object) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES


def from_file(path: Path, images: Path | None, keys: Keys, reading: ResultsKeys) -> CheckInputs:
    file = read_caption_file(path, images, reading)
    captions: list[Captioned] = [(x.photo, x.caption) for x in file.entries if x.photo]
    errors = [file.missing] if file.missing else []
    return CheckInputs(captions, keys, errors + _damaged([file]), [file], path.parent)


def from_folder(folder: Path, keys: Keys, reading: ResultsKeys) -> CheckInputs | None:
    """Returns the captions of the data set in a folder, or None if it holds no captions."""
    files = files_of_folder(folder, reading)
    if not files:
        return None
    for missing in filter(None, (file.missing for file in files)):
        log.warning("%s", missing)
    found = captions_by_photo(files)
    # Photos may also lie inside the caption files, or outside the folder.
    photos = list(dict.fromkeys([*_photos_inside([folder]), *found]))
    captions, errors = _with_captions(photos, found)
    return CheckInputs(captions, keys, errors + _damaged(files), files, folder)


def _damaged(files: Sequence[CaptionFile]) -> list[str]:
    shards = [str(shard) for file in files for shard in file.structure.damaged]
    return [f"{line}." for line in problem("Damaged shards, not checked", shards)]


def from_photos(
    photos: Sequence[ImageSource],
    folders: Sequence[Path],
    run: Any,
    keys: Keys,
    reading: ResultsKeys,
) -> CheckInputs:
    """Returns the captions that lie with the photos, or else those that a run writes."""
    files = [Path(photo) for photo in photos if isinstance(photo, str | PathLike)]
    found = {} if run else captions_beside(files, folders, reading)
    if found:
        captions, errors = _with_captions(photos, found)
        return CheckInputs(captions, keys, errors)
    if not run:
        log.info("No captions lie with the photos. Checking those that `everyday` writes.")
    captions, errors = _written_captions(photos, run, keys)
    # The other keys are those of the run that has written the captions.
    return CheckInputs(captions, {key: keys[key] for key in keys.keys() & {"device"}}, errors)


def _with_captions(
    photos: Sequence[ImageSource], found: Mapping[Path, list[str]]
) -> tuple[list[Captioned], list[str]]:
    """Returns each photo with each of its captions, and an error for the photos that have none."""
    captions: list[Captioned] = []
    lacking = []
    for photo in photos:
        is_file = isinstance(photo, str | PathLike)
        texts = found.get(Path(str(photo)), []) if is_file else []
        captions += [(photo, text) for text in texts]
        if not texts:
            lacking.append(str(photo) if is_file else "an image without a file")
    errors = [f"{line}." for line in problem("Photos without a caption, not checked", lacking)]
    return captions, errors


def _written_captions(
    photos: Sequence[ImageSource], run: Any, overrides: Mapping[str, Any]
) -> tuple[list[Captioned], list[str]]:
    """Returns each photo with the caption that a run writes, and the errors."""
    from phicap.inference.captioner import Captioner

    captioner = Captioner.load(run, overrides)
    size = captioner.photos_per_batch()
    results = shared_stream(captioner.stream, photos, size, "captioning", "images")
    captions = []
    errors = []
    for result, photo in zip(results, photos, strict=True):
        if isinstance(result, ImageError):
            errors.append(str(result))
        else:
            captions.append((photo, result.text))
    return captions, errors


def from_python(
    source: Any,
    texts: list[str] | None,
    images: Path | None,
    run: Any,
    keys: Keys,
    reading: ResultsKeys,
) -> CheckInputs:
    """Returns what the arguments of `phicap.check` stand for."""
    photos = list(map(read_once, as_sources(source)))
    if run and (texts or images):
        raise PhicapError("Give captions, or a run to write them, but not both.")
    if texts is not None:
        return CheckInputs(_paired(photos, texts), keys)
    if images or is_results_file(source):
        return from_file(Path(source), images, keys, reading)
    paths = [Path(photo) for photo in photos if isinstance(photo, str | PathLike)]
    folders = [path for path in paths if path.is_dir()]
    is_one_folder = len(folders) == len(photos) == 1
    if is_one_folder and not run and (inputs := from_folder(folders[0], keys, reading)):
        return inputs
    if len(folders) == len(photos):
        photos = list(_photos_inside(folders))
    return from_photos(photos, folders, run, keys, reading)


def _paired(photos: Sequence[ImageSource], texts: list[str]) -> list[Captioned]:
    """Pairs photos and captions in order. A single one of either goes with all of the other."""
    if len(photos) == len(texts):
        return list(zip(photos, texts, strict=True))
    if len(photos) == 1 or len(texts) == 1:
        return list(product(photos, texts))
    raise PhicapError(f"There are {len(photos):,} photos and {len(texts):,} captions.")


def _photos_inside(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        for name in images_in(folder):
            yield folder / name
