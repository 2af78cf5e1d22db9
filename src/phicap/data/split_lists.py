"""Splits as text files of names beside the captions, as Flickr8k has them."""

import re
from dataclasses import replace
from pathlib import Path

from phicap.data.listing import Listed, Listing, Unreadable, read_caption_text
from phicap.data.names import clean_name, match_names
from phicap.data.splits import SPLIT_NAMES, split_of_file
from phicap.errors import PhicapError

FLICKR8K_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
# A file name alone, or an id. A line of captions has more.
NAME = re.compile(r"[^\t,;|]+\.\w{3,4}|[^\s,;|]+")
ANYWHERE = re.compile("|".join(sorted(SPLIT_NAMES, key=len, reverse=True)), re.IGNORECASE)


def is_split_list(path: Path, encoding: str | None = None) -> bool:
    """Says whether a file is named for a split, and holds nothing but names."""
    if path.suffix.lower() != ".txt" or not ANYWHERE.search(path.stem) or not path.is_file():
        return False
    if path.name in FLICKR8K_LISTS.values():
        return True
    try:
        names = _names(path, encoding)
    except Unreadable:
        if split_of_file(path.name):
            raise
        return False
    return bool(names) and all(map(NAME.fullmatch, names))


def find_lists(listing: Listing, encoding: str | None = None) -> dict[str, Path]:
    """Returns the lists of names beside the captions, by split. Flickr8k's must all be there."""
    folder = listing.source if listing.source.is_dir() else listing.source.parent
    flickr8k = {split: folder / name for split, name in FLICKR8K_LISTS.items()}
    if any(path.is_file() for path in flickr8k.values()):
        if gone := [path for path in flickr8k.values() if not path.is_file()]:
            raise PhicapError(
                f"{gone[0]} is missing. It comes with the captions, in Flickr8k_text.zip."
            )
        return flickr8k
    lists: dict[str, Path] = {}
    # `train_1.txt` may be the caption of `train_1.jpg`.
    photo_stems = {image.name for image in listing.images}
    photo_stems |= {name.rpartition(".")[0] for name in photo_stems}
    texts = sorted(path for path in folder.glob("*.[tT][xX][tT]") if path.stem not in photo_stems)
    texts = [path for path in texts if is_split_list(path, encoding)]
    for path in texts:
        split = split_of_file(path.name) or _joined_split(path, texts)
        if not split:
            continue
        first = lists.setdefault(split, path)
        if first != path:
            raise PhicapError(f"{first} and {path} list the same split. Keep one.")
    if "train" in lists:
        return lists
    # Without a list for training, only those count that do name the images.
    names = [image.name for image in listing.images]
    return {
        split: path
        for split, path in lists.items()
        if any(match_names(_names(path, encoding), names))
    }


def _joined_split(path: Path, lists: list[Path]) -> str | None:
    """Returns the split whose word is run into a file's name, if another list bears that out.

    `set8ktest.txt` is a split's list beside `set8ktrain.txt`. `latest.txt` alone is not.
    """
    stems = {other.stem.lower() for other in lists}
    stem = path.stem.lower()
    for word in ANYWHERE.finditer(stem):
        split = SPLIT_NAMES[word[0]]
        start, end = word.span()
        others = (name for name, meaning in SPLIT_NAMES.items() if meaning != split)
        if any(stem[:start] + name + stem[end:] in stems for name in others):
            return split
    return None


def apply_lists(listing: Listing, lists: dict[str, Path], encoding: str | None = None) -> None:
    """Gives the images their splits from the lists, and puts them in the lists' order.

    An image that is listed twice is kept twice, and refused when the set is assembled.
    """
    listed = [(split, name) for split, path in lists.items() for name in _names(path, encoding)]
    names = list(dict.fromkeys(name for _, name in listed))
    matches = match_names(names, [image.name for image in listing.images])
    places = {
        name: options[0] for name, options in zip(names, matches, strict=True) if len(options) == 1
    }
    images = []
    for split, name in listed:
        known = listing.images[places[name]] if name in places else Listed(name, [])
        images.append(replace(known, split=split))
    taken = set(places.values())
    rest = [image for place, image in enumerate(listing.images) if place not in taken]
    if "train" not in lists:
        rest = [replace(image, split="train") for image in rest]
    listing.images = images + rest


def _names(path: Path, encoding: str | None) -> list[str]:
    return list(filter(None, map(clean_name, read_caption_text(path, encoding).split("\n"))))
