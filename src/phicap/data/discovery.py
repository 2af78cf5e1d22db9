"""Finding and reading a data set's caption files."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from phicap.data.captions import problem
from phicap.data.formats import BINARY_SUFFIXES, TEXT_SUFFIXES, read_listing
from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.sidecars import find_sidecars, read_sidecars
from phicap.data.split_lists import is_split_list
from phicap.data.splits import IN_FILE_NAME, split_of_file, split_of_folder
from phicap.errors import PhicapError, some

# What lies among caption files and is none: prose, COCO's other tasks, and systems' results.
OTHER_FILE = re.compile(
    r"readme|licen[cs]e|requirements|(instances|person_keypoints|stuff|panoptic)_|.*_results\.json",
    re.IGNORECASE,
)
IMAGE_INFO = "image_info"


def split_of(file: str) -> str | None:
    return split_of_folder(file) or split_of_file(PurePosixPath(file).name)


def read_with_siblings(path: Path, named: ColumnNames) -> list[Listing]:
    """`captions_train2017.json` brings `captions_val2017.json`, and so does any such name."""
    paths = [path]
    if split_of_file(path.name) == "train" and path.is_file():
        others = (x for x in sorted(path.parent.iterdir()) if split_of_file(x.name) != "train")
        paths += (x for x in others if _without_split(x.name) == _without_split(path.name))
    return [read_listing(x, named, split_of_file(x.name) == "test") for x in paths]


def discover(
    folder: Path, files: Sequence[str], photos: Sequence[str], named: ColumnNames
) -> list[Listing]:
    """All caption files below `folder`, as long as they are parts of one set."""
    sidecars = find_sidecars(photos, files)
    listings, skipped = {}, {}
    for file in _candidates(folder, files, photos, set(sidecars.values())):
        try:
            listings[file] = read_listing(folder / file, named, split_of(file) == "test")
        except NotCaptions as error:
            skipped[file] = error
    rivals = _rivals(list(listings)) or ([*listings, "a .txt for each image"] if sidecars else [])
    if len(rivals) > 1:
        raise PhicapError(
            f"{folder} holds several sets of captions: {some(rivals, 5)}.\n"
            "Choose a file with data.captions=FILE, or move the others away."
        )
    found = [read_sidecars(folder, sidecars)] if sidecars else list(listings.values())
    if not found and skipped:
        raise min(skipped.items(), key=lambda each: each[0].lower().endswith(".txt"))[1]
    if not found:
        raise PhicapError(
            f"{folder} holds no captions. Add a table with the columns image and caption, such as "
            "captions.csv, or a .txt beside each image. phicap's docs/own-data.md has the formats."
        )
    # A split's file that is passed over would quietly change the splits.
    if lost := [file for file in skipped if split_of(file) and not file.lower().endswith(".txt")]:
        kinds = {PurePosixPath(file).suffix for file in listings}
        if unread := [file for file in lost if PurePosixPath(file).suffix in kinds]:
            raise skipped[unread[0]]
    found[0].problems += problem("Files that were not read as captions", list(skipped))
    return found


def _candidates(
    folder: Path, files: Sequence[str], photos: Sequence[str], sidecars: set[str]
) -> list[str]:
    runs = tuple(x.removesuffix("run.json") for x in files if x.endswith("/run.json"))
    stems = {photo.rpartition(".")[0] for photo in photos}
    return [
        file
        for file in files
        if file.lower().endswith(TEXT_SUFFIXES + BINARY_SUFFIXES)
        and file not in sidecars
        and not (sidecars and file.lower().endswith(".txt"))  # Its photo is gone.
        and file.rpartition(".")[0] not in stems
        and not file.startswith(runs)
        and not OTHER_FILE.match(file.rpartition("/")[2])
        and not is_split_list(folder / file)
    ]


def _rivals(files: list[str]) -> list[str]:
    """Files are parts of one set if each is of another split, or has a folder's photos."""
    names = {PurePosixPath(file).name for file in files}
    if len(names) == 1 and PurePosixPath(names.pop()).stem.lower() == "metadata":
        return []
    counts = Counter(map(split_of, files))
    return files if None in counts else [file for file in files if counts[split_of(file)] > 1]


def _without_split(name: str) -> str:
    return IN_FILE_NAME.sub("*", name).replace(IMAGE_INFO, "captions").lower()
