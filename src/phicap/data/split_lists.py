"""Splits as text files of names beside the captions, as Flickr8k has them."""

import re
from pathlib import Path

from phicap.data.listing import Listed, Listing
from phicap.data.names import clean_name, match_names
from phicap.data.splits import split_of_file
from phicap.errors import PhicapError
from phicap.files import read_text

FLICKR8K_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
# A file name alone, or an id. A line of captions has more.
NAME = re.compile(r"[^\t,;|]+\.\w{3,4}|[^\s,;|]+")


def is_split_list(path: Path) -> bool:
    if path.suffix.lower() != ".txt" or not split_of_file(path.name) or not path.is_file():
        return False
    if path.name in FLICKR8K_LISTS.values():
        return True
    names = _names(path)
    return bool(names) and all(map(NAME.fullmatch, names))


def find_lists(listing: Listing) -> dict[str, Path]:
    """Those beside the captions, by split. Flickr8k's count only as a whole."""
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
    own = {x for image in listing.images for x in (image.name, image.name.rpartition(".")[0])}
    texts = sorted(path for path in folder.glob("*.[tT][xX][tT]") if path.stem not in own)
    for path in filter(is_split_list, texts):
        if (first := lists.setdefault(str(split_of_file(path.name)), path)) != path:
            raise PhicapError(f"{first} and {path} list the same split. Keep one.")
    return lists if "train" in lists else {}


def apply_lists(listing: Listing, lists: dict[str, Path]) -> None:
    """The images take the lists' order. One that is listed twice is refused later."""
    listed = [(split, name) for split, path in lists.items() for name in _names(path)]
    names = list(dict.fromkeys(name for _, name in listed))
    found = match_names(names, [image.name for image in listing.images])
    places = {name: x[0] for name, x in zip(names, found, strict=True) if len(x) == 1}
    images = []
    for split, name in listed:
        known = listing.images[places[name]] if name in places else Listed(name, [])
        images.append(Listed(known.name, known.captions, split, known.folder, known.coco_id))
    taken = set(places.values())
    listing.images = images + [x for place, x in enumerate(listing.images) if place not in taken]


def _names(path: Path) -> list[str]:
    return list(filter(None, map(clean_name, read_text(path).split("\n"))))
