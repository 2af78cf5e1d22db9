"""Checks any system's captions against their photos."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, product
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
FEW_PHOTOS = 8  # Up to this many photos skip the cache, which a long job may be holding.

log = logging.getLogger(__name__)


def listed_photos(
    results: Path, folder: Path | None, keys: ResultsKeys
) -> tuple[list[Captioned], list[str]]:
    """Returns each caption of a results file with its photo, and an error for missing photos."""
    listed = read_results(results, keys).captions
    names = [result.file_name or str(result.image_id).strip() for result in listed]
    paths = photos_in(folder, names) if folder else photos_beside(results, names)
    missing = list(dict.fromkeys(name for name, path in zip(names, paths, strict=True) if not path))
    where = f"in {folder}" if folder else "here. Name their folder with --images FOLDER"
    error = f"{len(missing):,} of the photos of {results} ({some(missing)}) are not {where}."
    if not any(paths):
        raise PhicapError(error)
    captions: list[Captioned] = [
        (path, result.caption) for path, result in zip(paths, listed, strict=True) if path
    ]
    errors = [error] if missing else []
    return captions, errors


def captions_for(
    photos: Sequence[ImageSource],
    folders: Sequence[Path],
    run: Any,
    overrides: Mapping[str, Any],
    keys: ResultsKeys,
) -> tuple[list[Captioned], list[str], Mapping[str, Any]]:
    """Returns the captions of photos that came without any, the errors, and the detector's keys.

    The captions are those that lie with the photos, unless there are none or a run is named.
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
        texts = found.get(Path(str(photo)), []) if is_file else []
        captions += [(photo, text) for text in texts]
        if not texts:
            lacking.append(str(photo) if is_file else "an image without a file")
    errors = [f"{line}." for line in problem("Photos without a caption, not checked", lacking)]
    return captions, errors, overrides


def _written_captions(
    photos: Sequence[ImageSource], run: Any, overrides: Mapping[str, Any]
) -> tuple[list[Captioned], list[str]]:
    """Returns each photo with the caption that a run writes, and the errors."""
    from phicap.inference.captioner import Captioner

    sources = chain.from_iterable(in_batches(photos, 1, "captioning", "images"))
    results = Captioner.load(run, overrides).stream(sources)
    captions = []
    errors = []
    for result, photo in zip(results, photos, strict=True):
        if isinstance(result, ImageError):
            errors.append(str(result))
        else:
            captions.append((photo, result.text))
    return captions, errors


def check_given(
    source: Any,
    texts: list[str] | None,
    folder: Path | None,
    run: Any,
    keys: Mapping[str, Any],
    results_keys: ResultsKeys,
) -> list[CheckedCaption]:
    """Checks captions for a caller in Python, raising an error at a photo that cannot be read."""
    photos = list(map(read_once, as_sources(source)))
    errors: list[str] = []
    if run and (texts or folder):
        raise PhicapError("Give captions, or a run to write them, but not both.")
    if texts is not None:
        captions = _paired(photos, texts)
    elif folder or is_results_file(source):
        captions, errors = listed_photos(Path(source), folder, results_keys)
    else:
        paths = [Path(photo) for photo in photos if isinstance(photo, str | PathLike)]
        folders = [path for path in paths if path.is_dir()]
        if len(folders) == len(photos):
            photos = list(_photos_inside(folders))
        captions, errors, keys = captions_for(photos, folders, run, keys, results_keys)
    if errors:
        raise ImageError(errors[0])
    checked = []
    for result in check_all(captions, keys):
        if isinstance(result, PhicapError):
            raise result
        checked.append(result)
    return checked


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


def is_results_file(source: object) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES


def _for_detector(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps only `device`. Where a run writes the captions, the other keys are that run's."""
    return {key: value for key, value in overrides.items() if key == "device"}


def check_all(
    captions: Sequence[Captioned], overrides: Mapping[str, Any]
) -> Iterator[CheckedCaption | PhicapError]:
    """Yields each caption's result or error, in order.

    More than a few files go through the cache, so a job that is stopped loses little.
    """
    for _, caption in captions:
        require_caption(caption, "check")
    require_english([caption for _, caption in captions], "`check`", TRANSLATE)
    hashable = tuple((key, value and str(value)) for key, value in sorted(overrides.items()))
    checker = _checker(hashable)
    files = dict.fromkeys(photo for photo, _ in captions if isinstance(photo, str | PathLike))
    sizes = dict(_readable(files if len(files) > FEW_PHOTOS else ()))
    places = {file: place for place, file in enumerate(sizes)}
    cached = checker.store.maps(list(map(Path, places))) if places else None

    def map_and_size(source: ImageSource) -> tuple[Tensor, tuple[int, int]]:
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
                    map_CHW, size = map_and_size(source)
                    last = source
            except ImageError as error:
                yield error
                continue
            yield replace(checker.check(map_CHW, caption, size), image=name)


def _readable(files: Iterable[File]) -> Iterator[tuple[File, tuple[int, int]]]:
    """Yields each readable file with its size. The others are reported when their turn comes."""
    for file in files:
        with suppress(ImageError):
            yield file, open_reduced(file, 1)[1]


@lru_cache(maxsize=1)
def _checker(overrides: tuple[tuple[str, Any], ...]) -> Checker:
    """Loads a checker and keeps it, so that a loop over `phicap.check` loads the detector once."""
    return Checker.load(dict(overrides))
