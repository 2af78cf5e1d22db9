"""Checking any system's captions against their photos."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from phicap.checking.checker import Checker
from phicap.chunking.language import TRANSLATE, not_english, other_language, require_english
from phicap.data.beside import captions_beside
from phicap.data.captions import problem
from phicap.data.folders import images_in
from phicap.data.formats import SUFFIXES
from phicap.data.images import File, ImageSource, as_sources, open_reduced, read_once
from phicap.data.locating import photos_beside, photos_in
from phicap.data.results import ResultsKeys, read_results
from phicap.errors import ImageError, PhicapError, some
from phicap.text.checked import CheckedCaption
from phicap.utils.limits import require_caption
from phicap.utils.progress import in_batches

Captioned = tuple[ImageSource, str]
FEW_PHOTOS = 8  # These do without the cache, which a long job may be holding.

log = logging.getLogger(__name__)


def listed_photos(
    results: Path, folder: Path | None, keys: ResultsKeys
) -> tuple[list[Captioned], list[str]]:
    """Each caption with its photo. Also returns the errors, for the photos that are missing."""
    listed = read_results(results, keys).captions
    names = [result.file_name or str(result.image_id).strip() for result in listed]
    paths = photos_in(folder, names) if folder else photos_beside(results, names)
    missing = list(dict.fromkeys(x for x, path in zip(names, paths, strict=True) if not path))
    where = f"in {folder}" if folder else "here. Name their folder with --images FOLDER"
    error = f"{len(missing):,} of the photos of {results} ({some(missing)}) are not {where}."
    if not any(paths):
        raise PhicapError(error)
    both = zip(paths, listed, strict=True)
    return [(path, x.caption) for path, x in both if path], [error] * bool(missing)


def captions_for(
    photos: Sequence[ImageSource],
    folders: Sequence[Path],
    run: Any,
    overrides: Mapping[str, Any],
    keys: ResultsKeys,
) -> tuple[list[Captioned], list[str], Mapping[str, Any]]:
    """Returns the captions of photos that came without any, the errors, and the detector's keys.

    They are those that lie with the photos, unless there are none or a run is named to write them.
    """
    files = [Path(photo) for photo in photos if isinstance(photo, str | PathLike)]
    found = {} if run else captions_beside(files, folders, keys)
    if not found:
        if not run:
            log.info("No captions lie with the photos. Checking those that `everyday` writes.")
        return *_written_captions(photos, run, overrides), _for_detector(overrides)
    captions: list[Captioned] = []
    lacking = []
    for photo in photos:
        is_file = isinstance(photo, str | PathLike)
        own = found.get(Path(str(photo)), []) if is_file else []
        captions += [(photo, text) for text in own]
        if not own:
            lacking.append(str(photo) if is_file else "an image without a file")
    errors = [f"{line}." for line in problem("Photos without a caption, not checked", lacking)]
    return captions, errors, overrides


def _written_captions(
    photos: Sequence[ImageSource], run: Any, overrides: Mapping[str, Any]
) -> tuple[list[Captioned], list[str]]:
    """Returns each photo with the caption that a run writes, and the errors."""
    from phicap.inference.captioner import Captioner

    sources = (x for batch in in_batches(photos, 1, "captioning", "images") for x in batch)
    both = list(zip(Captioner.load(run, overrides).stream(sources), photos, strict=True))
    errors = [str(result) for result, _ in both if isinstance(result, ImageError)]
    return [(photo, x.text) for x, photo in both if not isinstance(x, ImageError)], errors


def check_given(
    source: Any,
    texts: list[str] | None,
    folder: Path | None,
    run: Any,
    keys: Mapping[str, Any],
    results_keys: ResultsKeys,
) -> list[CheckedCaption]:
    """For Python's callers, to whom a photo that cannot be read is an exception."""
    photos, errors = list(map(read_once, as_sources(source))), list[str]()
    captions: list[Captioned]
    if run and (texts or folder):
        raise PhicapError("Give captions, or a run to write them, but not both.")
    if texts is not None:
        if 1 not in (len(photos), len(texts)) and len(photos) != len(texts):
            raise PhicapError(f"There are {len(photos):,} photos and {len(texts):,} captions.")
        is_paired = len(photos) == len(texts)
        captions = list(zip(photos, texts, strict=True) if is_paired else product(photos, texts))
    elif folder or is_results_file(source):
        captions, errors = listed_photos(Path(source), folder, results_keys)
    else:
        folders = [Path(x) for x in photos if isinstance(x, str | PathLike) and Path(x).is_dir()]
        if len(folders) == len(photos):
            photos = [folder / name for folder in folders for name in images_in(folder)]
        captions, errors, keys = captions_for(photos, folders, run, keys, results_keys)
    for error in errors:
        raise ImageError(error)
    checked = []
    for result in check_all(captions, keys):
        if isinstance(result, PhicapError):
            raise result
        checked.append(result)
    return checked


def is_results_file(source: object) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES


def _for_detector(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Where a run writes the captions, the other keys are that run's."""
    return {key: value for key, value in overrides.items() if key == "device"}


def check_all(
    captions: Sequence[Captioned], overrides: Mapping[str, Any]
) -> Iterator[CheckedCaption | PhicapError]:
    """In order. Many files go through the cache, so a job that is stopped loses little."""
    for _, caption in captions:
        require_caption(caption, "check")
    require_english([caption for _, caption in captions], "`check`", TRANSLATE)
    checker = _checker(tuple((key, x and str(x)) for key, x in sorted(overrides.items())))
    files = dict.fromkeys(x for x, _ in captions if isinstance(x, str | PathLike))
    sizes = dict(_readable(files if len(files) > FEW_PHOTOS else ()))
    places = {file: at for at, file in enumerate(sizes)}
    cached = checker.store.maps(list(map(Path, places))) if places else None

    def seen(source: ImageSource) -> tuple[Tensor, tuple[int, int]]:
        if cached and isinstance(source, str | PathLike) and source in places:
            return cached[[places[source]]][0], sizes[source]
        image, size = open_reduced(source, checker.detector.least_side)
        return checker.maps_of_images([image])[0], size

    last: object = None
    for batch in in_batches(captions, 256, "checking", "captions"):
        checker.prepare(caption for _, caption in batch)
        for source, caption in batch:
            name = str(source) if isinstance(source, str | PathLike) else None
            if other_language(caption):
                yield PhicapError(
                    f"{name or 'An image'}: {not_english(caption, '`check`', TRANSLATE)}"
                )
                continue
            try:
                if source is not last:
                    (map_CHW, size), last = seen(source), source
            except ImageError as error:
                yield error
                continue
            yield replace(checker.check(map_CHW, caption, size), image=name)


def _readable(files: Iterable[File]) -> Iterator[tuple[File, tuple[int, int]]]:
    """Each with its size. The others are named when their turn comes."""
    for file in files:
        with suppress(ImageError):
            yield file, open_reduced(file, 1)[1]


@lru_cache(maxsize=1)
def _checker(overrides: tuple[tuple[str, Any], ...]) -> Checker:
    """Kept, so that a loop over `phicap.check` loads the detector once."""
    return Checker.load(dict(overrides))
