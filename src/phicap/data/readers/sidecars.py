"""A text file beside each image, with a caption on each line."""

from collections.abc import Sequence
from pathlib import Path

from phicap.data.listing import Listing
from phicap.data.names import clean_name
from phicap.files import read_text
from phicap.limits import MAX_CAPTION_FILE_BYTES

SUFFIXES = (".txt", ".caption")


def find_sidecars(photos: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Each photo's, if it has one: `dog.jpg.txt` or `dog.txt`."""
    texts = {
        clean_name(file.rpartition(".")[0]): file
        for file in files
        if file.lower().endswith(SUFFIXES)
    }
    found = {}
    for photo in photos if texts else ():
        name = clean_name(photo)
        if text := texts.get(name) or texts.get(name.rpartition(".")[0]):
            found[photo] = text
    return found


def read_sidecars(folder: Path, sidecars: dict[str, str]) -> Listing:
    listing = Listing(folder)
    for photo, file in sidecars.items():
        lines = read_text(folder / file, MAX_CAPTION_FILE_BYTES).split("\n")
        listing.add(file, photo, filter(str.strip, lines))
    return listing
