"""Finding and reading a data set's caption files, as long as they are its only ones."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from phicap.data.captions import problem
from phicap.data.content import accepted
from phicap.data.formats import SUFFIXES, read_listing
from phicap.data.listing import Listing, NotCaptions, Unreadable
from phicap.data.names import match_names
from phicap.data.readers.parquet import shard_set
from phicap.data.readers.sidecars import find_sidecars, join_paragraphs, read_sidecars
from phicap.data.readers.tar_shards import tar_set
from phicap.data.settings import DataSettings
from phicap.data.split_lists import is_split_list
from phicap.data.splits import IN_FILE_NAME, split_of_file, split_of_folder
from phicap.errors import PhicapError, some

# What lies among caption files and is none: prose, COCO's other tasks, systems' results, and the
# lock of an open workbook.
OTHER_FILE = re.compile(
    r"readme|licen[cs]e|requirements|(instances|person_keypoints|stuff|panoptic)_|.*_results\.json|~\$",
    re.IGNORECASE,
)
NAMED_AS_CAPTIONS = re.compile("caption|metadata", re.IGNORECASE)
IMAGE_INFO = "image_info"


class NoCaptions(PhicapError):
    """Nothing in the folder could be a caption file."""


def split_of(file: str) -> str | None:
    return split_of_folder(file) or split_of_file(PurePosixPath(file).name)


def read_with_siblings(path: Path, data: DataSettings) -> list[Listing]:
    """`captions_train2017.json` brings `captions_val2017.json`, and so does any such name."""
    paths = [path]
    if split_of_file(path.name) == "train" and path.is_file():
        others = (x for x in sorted(path.parent.iterdir()) if split_of_file(x.name) != "train")
        paths += (x for x in others if _without_split(x.name) == _without_split(path.name))
    return [
        read_listing(x, data.columns, split_of_file(x.name) == "test", data.encoding)
        for x in _first_shards(paths)
    ]


def discover(
    folder: Path, files: Sequence[str], photos: Sequence[str], data: DataSettings
) -> list[Listing]:
    """All caption files below `folder`, as long as they are parts of one set."""
    sidecars = find_sidecars(photos, files)
    read = {f"*{x}": read_sidecars(folder, files, data.encoding) for x, files in sidecars.items()}
    listings = {name: listing for name, listing in read.items() if listing.has_text}
    skipped = {}
    for file in _candidates(folder, files, photos, bool(sidecars), data.encoding):
        try:
            listing = read_listing(
                folder / file, data.columns, split_of(file) == "test", data.encoding
            )
            if (
                listing.by_ids
                and photos
                and not any(match_names([x.name for x in listing.images], photos))
            ):
                raise NotCaptions(f"{folder / file} names none of the photos.")
            listings[file] = listing
        except NotCaptions as error:
            skipped[file] = error
    if not photos:  # Then nothing tells ids and captions from any other text.
        listings = {x: y for x, y in listings.items() if not y.by_ids} or listings
    if len(rivals := _rivals(list(listings))) > 1:
        each = " For a text beside each photo, that is '*.txt'." * any("*" in x for x in rivals)
        raise PhicapError(
            f"{folder} holds several sets of captions: {some(rivals, 5)}.\n"
            f"Choose a file with data.captions=FILE, or move the others away.{each}"
        )
    for file in sorted(skipped, key=lambda file: file.lower().endswith(".txt")):
        if not listings or _may_be_meant(file, skipped[file], list(listings)):
            other = f"\nIf it holds no captions, set data.captions={some([*listings], 1)}."
            raise PhicapError(f"{skipped[file]}{other * (len(listings) == 1)}")
    if not listings:
        raise NoCaptions(
            f"{folder} holds no captions. Add a table with the columns image and caption, such as "
            "captions.csv, or a .txt beside each image. phicap's docs/own-data.md has the formats."
        )
    for name in read.keys() & listings.keys():
        join_paragraphs(listings[name], data.columns)
        accepted(listings[name], data.columns)
    found = list(listings.values())
    unread = [*skipped, *(name for name in read if name not in listings)]
    found[0].problems += problem("Files that were not read as captions", unread)
    return found


def _may_be_meant(file: str, error: NotCaptions, read: list[str]) -> bool:
    """Whether passing over a file could quietly change the captions or the splits."""
    suffix = PurePosixPath(file).suffix
    if split_of(file) and suffix.lower() != ".txt" and any(x.endswith(suffix) for x in read):
        return True
    is_likelier = isinstance(error, Unreadable) or not any(map(NAMED_AS_CAPTIONS.search, read))
    return "caption" in PurePosixPath(file).name.lower() and is_likelier


def _candidates(
    folder: Path,
    files: Sequence[str],
    photos: Sequence[str],
    has_sidecars: bool,
    encoding: str | None,
) -> list[str]:
    runs = tuple(x.removesuffix("run.json") for x in files if x.endswith("/run.json"))
    stems = {x for photo in photos for x in (photo, photo.rpartition(".")[0])}
    # img2dataset writes a table and statistics beside each shard.
    shards = {file.removesuffix(".tar") for file in files if file.endswith(".tar")}
    of_shards = {shard + ending for shard in shards for ending in (".parquet", "_stats.json")}
    found = {
        folder / file: file
        for file in files
        if file.lower().endswith(SUFFIXES)
        and file.rpartition(".")[0] not in stems
        # Among sidecars it is one whose photo is gone, or a note.
        and not (
            has_sidecars
            and file.lower().endswith(".txt")
            and not NAMED_AS_CAPTIONS.search(file.rpartition("/")[2])
        )
        and file not in of_shards
        and not (photos and file.lower().endswith(".tar"))  # It is the archive that they came in.
        and not file.startswith(runs)
        and not OTHER_FILE.match(file.rpartition("/")[2])
        and not is_split_list(folder / file, encoding)
    }
    return [found[path] for path in _first_shards(list(found))]


def _first_shards(paths: list[Path]) -> list[Path]:
    first: dict[object, Path] = {}
    for path in paths:
        first.setdefault(tar_set(path) if path.suffix == ".tar" else shard_set(path), path)
    return list(first.values())


def _rivals(files: list[str]) -> list[str]:
    """Files are parts of one set if each is of another split, or has a folder's photos."""
    names = {PurePosixPath(file).name for file in files}
    if len(names) == 1 and PurePosixPath(names.pop()).stem.lower() == "metadata":
        return []
    counts = Counter(map(split_of, files))
    return files if None in counts else [file for file in files if counts[split_of(file)] > 1]


def _without_split(name: str) -> str:
    name = re.sub(r"-\d{5}-of-\d{5}.*(?=\.parquet)|\d+(?=\.tar$)", "", name)
    return IN_FILE_NAME.sub("*", name).replace(IMAGE_INFO, "captions").lower()
