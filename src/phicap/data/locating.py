"""Finding the photos that a results file names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.digests import digest
from phicap.data.folders import images_in
from phicap.data.names import coco_number, match_names
from phicap.data.shards.paths import photo_exists
from phicap.errors import PhicapError


def photos_in(folder: Path, names: Sequence[str]) -> list[Path | None]:
    """Returns the photo below `folder` that each name means, or None where there is none.

    A name is a file's name, with or without its folders and suffix, or else a COCO id.
    """
    files = images_in(folder) if folder.is_dir() else []
    if not files:
        raise PhicapError(f"--images takes a folder of photos, and {folder} is none.")
    by_id = defaultdict(list)
    for place, file in enumerate(files):
        if number := coco_number(file):
            by_id[number].append(place)
    distinct = list(dict.fromkeys(names))
    photos: dict[str, Path] = {}
    for name, places in zip(distinct, match_names(distinct, files), strict=True):
        paths = [folder / files[place] for place in places or by_id[name]]
        if len(paths) > 1 and len(set(map(digest, paths))) > 1:
            raise PhicapError(f"{name} may be {paths[0]} or {paths[1]}. Narrow --images to one.")
        if paths:
            photos[name] = paths[0]
    return list(map(photos.get, names))


def photos_beside(results: Path, names: Sequence[str]) -> list[Path | None]:
    """Returns the file that each name is a path to, or None where there is none.

    A path may start at the working directory, or at the folder of the file `results`.
    """
    photos = []
    for name in names:
        candidates = (Path(name), results.parent / name)
        photos.append(next(filter(photo_exists, candidates), None))
    return photos
