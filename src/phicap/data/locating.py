"""Finding the photos that a results file names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.digests import digest
from phicap.data.folders import images_in
from phicap.data.names import coco_number, match_names
from phicap.errors import PhicapError


def photos_in(folder: Path, names: Sequence[str]) -> list[Path | None]:
    """A name is a file's, with or without its folders and suffix, or else a COCO id."""
    if not (files := images_in(folder) if folder.is_dir() else None):
        raise PhicapError(f"--images takes a folder of photos, and {folder} is none.")
    by_id = defaultdict(list)
    for place, file in enumerate(files):
        if number := coco_number(file):
            by_id[number].append(place)
    distinct, found = list(dict.fromkeys(names)), dict[str, Path]()
    for name, places in zip(distinct, match_names(distinct, files), strict=True):
        paths = [folder / files[place] for place in places or by_id[name]]
        if paths[1:] and len(set(map(digest, paths))) > 1:
            raise PhicapError(f"{name} may be {paths[0]} or {paths[1]}. Narrow --images to one.")
        found.update((name, path) for path in paths[:1])
    return list(map(found.get, names))


def photos_beside(results: Path, names: Sequence[str]) -> list[Path | None]:
    """Where the names are paths, from here or from the file's own folder."""
    places = ((Path(name), results.parent / name) for name in names)
    return [next(filter(os.path.isfile, each), None) for each in places]
