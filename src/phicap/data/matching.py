"""Finding the reference image that each of a system's results is of.

A result may go by a file name or by an id, and a number can be either. Each way is tried on the
whole file, so that one file is never read in both.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from phicap.data.captions import CaptionedImage
from phicap.data.folders import is_image_name
from phicap.data.names import coco_number, match_names
from phicap.data.results import Results
from phicap.errors import PhicapError

Places = list[int | None]
"""For each result, its image's place among the references, or None."""

log = logging.getLogger(__name__)


def places_of(results: Results, images: Sequence[CaptionedImage]) -> Places:
    """Returns, for each result, the place of its image in `images`, or None if it is not there."""
    ids = [str(result.image_id).strip() for result in results.captions]
    files = [result.file_name for result in results.captions]
    by_id = _by_id(ids, images)
    if not any(file and file != image_id for file, image_id in zip(files, ids, strict=True)):
        return _reconciled(by_id, _by_name(ids, images), results, images)

    # Beside a file name, an id is often only a counter.
    names = [file or image_id for file, image_id in zip(files, ids, strict=True)]
    by_file = _by_name(names, images)
    if not any(is_image_name(image.name) for image in images):
        return _reconciled(by_file, _by_name(ids, images), results, images)
    if _match_count(by_id) and not _match_count(by_file):
        raise PhicapError(
            f"{results.path}: the references have its ids, but none of its file names, such as "
            f"{max(files)}. If the ids are right, name their column with results.image_column."
        )
    if _first_conflict(by_id, by_file) is not None:
        log.warning("%s: its ids and file names disagree. The file names count.", results.path)
    return by_file


def _reconciled(
    first: Places, second: Places, results: Results, images: Sequence[CaptionedImage]
) -> Places:
    """Chooses between two readings. If they disagree, the one that finds more images wins."""
    at = _first_conflict(first, second)
    if at is None:
        return [other if one is None else one for one, other in zip(first, second, strict=True)]
    if _match_count(first) != _match_count(second):
        return max(first, second, key=_match_count)
    one, other = images[first[at] or 0], images[second[at] or 0]
    if one.coco_id is not None:  # In COCO's format, the ids are what results go by.
        return first
    raise PhicapError(
        f"{results.path}: the image {results.captions[at].image_id} may be {one.name} or "
        f"{other.name}. Name the column that identifies the images, with data.image_column for "
        "the references or results.image_column for the results."
    )


def _by_id(ids: Sequence[str], images: Sequence[CaptionedImage]) -> Places:
    stated = _unique(
        image.listed_id if image.coco_id is None else str(image.coco_id) for image in images
    )
    return list(map(stated.get, ids))


def _by_name(names: Sequence[str], images: Sequence[CaptionedImage]) -> Places:
    """Returns the place of each name's image.

    A name may lack its suffix or folders, or be a COCO id, but an exact name comes first.
    """
    places = _unique(Path(image.name).stem for image in images)
    places |= {image.name: place for place, image in enumerate(images)}
    others = [name for name in dict.fromkeys(names) if name not in places]
    if others:
        alike = match_names(others, [image.name for image in images])
        numbered = _unique(coco_number(image.name) for image in images)
        for name, options in zip(others, alike, strict=True):
            number = coco_number(name)
            place = options[0] if len(options) == 1 else numbered.get(number or name)
            if place is None and number:
                place = places.get(number)
            if place is not None:
                places[name] = place
    return list(map(places.get, names))


def _unique(keys: Iterable[str | None]) -> dict[str, int]:
    """Returns the place of each key that only one image has."""
    listed = list(keys)
    counts = Counter(listed)
    return {key: place for place, key in enumerate(listed) if key and counts[key] == 1}


def _match_count(places: Places) -> int:
    return len(places) - places.count(None)


def _first_conflict(first: Places, second: Places) -> int | None:
    """Returns the first result for which two readings find different images, or None."""
    for at, (one, other) in enumerate(zip(first, second, strict=True)):
        if one is not None and other is not None and one != other:
            return at
    return None
