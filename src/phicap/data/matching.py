"""Finding the reference image that each of a system's results is of.

A result may go by a file name or by an id, and a number can be either. Each way is tried on the
whole file, so that one file is never read in both.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from phicap.data.folders import is_image_name
from phicap.data.names import coco_number, match_names
from phicap.data.readers.columns import FILE, column_key
from phicap.data.results import Results
from phicap.data.table import Images
from phicap.errors import PhicapError

Places = list[int | None]
"""For each result, its image's place among the references, or None."""
ADDRESS_KEY = re.compile("(image|img|photo|coco|flickr)?(url|uri|link)")
ADDRESS = re.compile(r"\w+://[^/?#]*/([^?#]*)")
# pandas writes a column of ids as floats once one of them has been missing.
WHOLE_FLOAT = re.compile(r"(\d+)\.0+")
DISAGREEMENT = "%s: its ids and file names disagree. The file names count."

log = logging.getLogger(__name__)


def places_of(results: Results, images: Images) -> Places:
    """Returns, for each result, the place of its image in `images`, or None if it is not there."""
    places = _by_id_or_file(results, images)
    if any(is_image_name(result.file_name or str(result.image_id)) for result in results.captions):
        return places
    return _checked_by_aliases(places, results, images)


def _checked_by_aliases(places: Places, results: Results, images: Images) -> Places:
    """Returns `places`, unless another of the file's columns names the images and contradicts them.

    A column of files or addresses then counts, because an id is often only a counter. Any other
    column may name related images, so the user is asked.
    """
    for title in dict.fromkeys(title for result in results.captions for title in result.aliases):
        by_alias = _by_name([result.aliases.get(title, "") for result in results.captions], images)
        if all(place in (None, known) for place, known in zip(by_alias, places, strict=True)):
            continue
        key = column_key(title)
        if FILE.fullmatch(key) or ADDRESS_KEY.fullmatch(key):
            if _first_conflict(places, by_alias) is None:
                return _reconciled(places, by_alias, results, images)
            log.warning(DISAGREEMENT, results.path)
            return by_alias
        if 2 * len(set(by_alias) - {None}) > len(by_alias):
            raise PhicapError(
                f"{results.path}: its ids and its column {title!r} do not name the same images. "
                "Name the column that identifies them with results.image_column."
            )
    return places


def _by_id_or_file(results: Results, images: Images) -> Places:
    """Returns the results' places by their file names, or by their ids where they have none."""
    ids = [str(result.image_id).strip() for result in results.captions]
    files = [result.file_name for result in results.captions]
    by_id = _by_id(ids, images)
    if not any(file and file != image_id for file, image_id in zip(files, ids, strict=True)):
        return _reconciled(by_id, _by_name(ids, images), results, images)

    # Beside a file name, an id is often only a counter.
    names = [file or image_id for file, image_id in zip(files, ids, strict=True)]
    by_file = _by_name(names, images)
    if not any(map(is_image_name, images.names)):
        return _reconciled(by_file, _by_name(ids, images), results, images)
    if _match_count(by_id) and not _match_count(by_file):
        raise PhicapError(
            f"{results.path}: the references have its ids, but none of its file names, such as "
            f"{max(files)}. If the ids are right, name their column with results.image_column."
        )
    if _first_conflict(by_id, by_file) is not None:
        log.warning(DISAGREEMENT, results.path)
    return by_file


def _reconciled(first: Places, second: Places, results: Results, images: Images) -> Places:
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


def _by_id(ids: Sequence[str], images: Images) -> Places:
    stated = (listed if coco_id is None else str(coco_id) for coco_id, _, listed in images.ids)
    places = _unique(_whole(image_id or "") for image_id in stated)
    return [places.get(_whole(image_id)) for image_id in ids]


def _plain(name: str) -> str:
    """Returns a name without an address's host and query, or a whole number's decimals."""
    address = ADDRESS.match(name)
    return unquote(address[1]) if address else _whole(name)


def _whole(image_id: str) -> str:
    """Returns an id such as `1.0` without its decimals, and any other as it is."""
    whole = WHOLE_FLOAT.fullmatch(image_id)
    return whole[1] if whole else image_id


def _by_name(names: Sequence[str], images: Images) -> Places:
    """Returns the place of each name's image.

    A name may lack its suffix or folders, or be a COCO id, but an exact name comes first.
    """
    known = list(images.names)
    places = _unique(map(_plain, known))
    places |= _unique(Path(name).stem for name in known)
    places |= {name: place for place, name in enumerate(known)}
    names = [name if name in places else _plain(name) for name in names]
    others = [name for name in dict.fromkeys(names) if name and name not in places]
    if others:
        alike = match_names(others, known)
        numbered = _unique(map(coco_number, known))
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
