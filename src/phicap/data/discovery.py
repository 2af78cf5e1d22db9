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

# Files that lie among caption files but hold no captions: prose, COCO's other tasks, systems'
# results, and the lock of an open workbook.
OTHER_FILE = re.compile(
    r"readme|licen[cs]e|requirements|(instances|person_keypoints|stuff|panoptic)_|.*_results\.json|~\$",
    re.IGNORECASE,
)
NAMED_AS_CAPTIONS = re.compile("caption|metadata", re.IGNORECASE)
IMAGE_INFO = "image_info"


class NoCaptions(PhicapError):
    """Nothing in the folder could be a caption file."""


def split_of(file: str) -> str | None:
    """Returns the split that a file's folders or else its name give, or None."""
    return split_of_folder(file) or split_of_file(PurePosixPath(file).name)


def read_with_siblings(path: Path, data: DataSettings) -> list[Listing]:
    """Reads a caption file and, if it is named for training, the other splits' files beside it.

    For example, `captions_train2017.json` brings `captions_val2017.json`.
    """
    paths = [path]
    if split_of_file(path.name) == "train" and path.is_file():
        pattern = _without_split(path.name)
        for sibling in sorted(path.parent.iterdir()):
            if split_of_file(sibling.name) != "train" and _without_split(sibling.name) == pattern:
                paths.append(sibling)
    return [
        read_listing(file, data.columns, split_of_file(file.name) == "test", data.encoding)
        for file in _first_shards(paths)
    ]


def discover(
    folder: Path, files: Sequence[str], photos: Sequence[str], data: DataSettings
) -> list[Listing]:
    """Reads all caption files below `folder`. Raises unless they are the parts of one set."""
    sidecars = find_sidecars(photos, files)
    sidecar_listings = {
        f"*{suffix}": read_sidecars(folder, texts, data.encoding)
        for suffix, texts in sidecars.items()
    }
    listings = {name: listing for name, listing in sidecar_listings.items() if listing.has_text}
    skipped = {}
    for file in _candidates(folder, files, photos, bool(sidecars), data.encoding):
        try:
            listings[file] = _read_candidate(folder, file, photos, data)
        except NotCaptions as error:
            skipped[file] = error
    if not photos:  # Without photos, nothing tells ids and captions from any other text.
        by_names = {file: listing for file, listing in listings.items() if not listing.by_ids}
        listings = by_names or listings

    _require_one_set(folder, list(listings))
    _require_none_meant(skipped, list(listings))
    if not listings:
        raise NoCaptions(
            f"{folder} holds no captions. Add a table with the columns image and caption, such as "
            "captions.csv, or a .txt beside each image. phicap's docs/own-data.md has the formats."
        )

    for name in sidecar_listings.keys() & listings.keys():
        join_paragraphs(listings[name], data.columns)
        accepted(listings[name], data.columns)
    parts = list(listings.values())
    unread = [*skipped, *(name for name in sidecar_listings if name not in listings)]
    parts[0].problems += problem("Files that were not read as captions", unread)
    return parts


def _read_candidate(folder: Path, file: str, photos: Sequence[str], data: DataSettings) -> Listing:
    """Reads a file that may hold captions, and raises `NotCaptions` if it does not."""
    listing = read_listing(folder / file, data.columns, split_of(file) == "test", data.encoding)
    if listing.by_ids and photos:
        names = [image.name for image in listing.images]
        if not any(match_names(names, photos)):
            raise NotCaptions(f"{folder / file} names none of the photos.")
    return listing


def _require_one_set(folder: Path, read: list[str]) -> None:
    """Raises if the files that were read hold several sets of captions."""
    rivals = _rivals(read)
    if len(rivals) <= 1:
        return
    message = (
        f"{folder} holds several sets of captions: {some(rivals, 5)}.\n"
        "Choose a file with data.captions=FILE, or move the others away."
    )
    if any("*" in rival for rival in rivals):
        message += " For a text beside each photo, that is '*.txt'."
    raise PhicapError(message)


def _require_none_meant(skipped: dict[str, NotCaptions], read: list[str]) -> None:
    """Raises a skipped file's error if no file was read, or if the user may have meant that one."""
    texts_last = sorted(skipped, key=lambda file: file.lower().endswith(".txt"))
    for file in texts_last:
        if not read or _may_be_meant(file, skipped[file], read):
            message = str(skipped[file])
            if len(read) == 1:
                message += f"\nIf it holds no captions, set data.captions={some(read, 1)}."
            raise PhicapError(message)


def _may_be_meant(file: str, error: NotCaptions, read: list[str]) -> bool:
    """Says whether passing over a file could quietly change the captions or the splits."""
    suffix = PurePosixPath(file).suffix
    is_like_others = suffix.lower() != ".txt" and any(other.endswith(suffix) for other in read)
    if split_of(file) and is_like_others:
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
    """Returns the files that may hold captions. The first of a set of shards stands for all."""
    runs = tuple(file.removesuffix("run.json") for file in files if file.endswith("/run.json"))
    photo_stems = {*photos, *(photo.rpartition(".")[0] for photo in photos)}
    # img2dataset writes a table and statistics beside each shard.
    shards = {file.removesuffix(".tar") for file in files if file.endswith(".tar")}
    shard_extras = {shard + ending for shard in shards for ending in (".parquet", "_stats.json")}

    def is_candidate(file: str) -> bool:
        lower_case = file.lower()
        if not lower_case.endswith(SUFFIXES) or file.rpartition(".")[0] in photo_stems:
            return False
        name = file.rpartition("/")[2]
        # Among sidecars, a further text is a sidecar whose photo is gone, or a note.
        if has_sidecars and lower_case.endswith(".txt") and not NAMED_AS_CAPTIONS.search(name):
            return False
        # Beside photos, a tar file is the archive that they came in.
        if photos and lower_case.endswith(".tar"):
            return False
        if file in shard_extras or file.startswith(runs) or OTHER_FILE.match(name):
            return False
        return not is_split_list(folder / file, encoding)

    candidates = {folder / file: file for file in files if is_candidate(file)}
    return [candidates[path] for path in _first_shards(list(candidates))]


def _first_shards(paths: list[Path]) -> list[Path]:
    """Returns `paths` with only the first of each set of shards, since it brings the others."""
    first: dict[object, Path] = {}
    for path in paths:
        first.setdefault(tar_set(path) if path.suffix == ".tar" else shard_set(path), path)
    return list(first.values())


def _rivals(files: list[str]) -> list[str]:
    """Returns the files that cannot be the parts of one set.

    Files are parts of one set if each is of another split, or if each is a folder's `metadata`.
    """
    names = {PurePosixPath(file).name for file in files}
    if len(names) == 1 and PurePosixPath(names.pop()).stem.lower() == "metadata":
        return []
    counts = Counter(map(split_of, files))
    return files if None in counts else [file for file in files if counts[split_of(file)] > 1]


def _without_split(name: str) -> str:
    """Returns a file's name without its split and shard number, which its siblings then share."""
    name = re.sub(r"-\d{5}-of-\d{5}.*(?=\.parquet)|\d+(?=\.tar$)", "", name)
    return IN_FILE_NAME.sub("*", name).replace(IMAGE_INFO, "captions").lower()
