"""A text file beside each image, with a caption on each line."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.listing import Listing, read_caption_text
from phicap.data.names import clean_name
from phicap.errors import PhicapError

SUFFIXES = (".txt", ".caption")


def find_sidecars(photos: Sequence[str], files: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each suffix that is there, each photo's file: `dog.jpg.txt` or `dog.txt`."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for suffix in SUFFIXES:
        texts = {clean_name(x[: -len(suffix)]): x for x in files if x.lower().endswith(suffix)}
        for photo in photos if texts else ():
            name = clean_name(photo)
            own = [texts[stem] for stem in (name, name.rpartition(".")[0]) if stem in texts]
            if len(own) > 1:
                raise PhicapError(f"The captions of {photo} may be {own[0]} or {own[1]}. Keep one.")
            if own:
                found[suffix][photo] = own[0]
    return found


def read_sidecars(folder: Path, sidecars: dict[str, str], encoding: str | None) -> Listing:
    listing = Listing(folder, columns="a text beside each photo")
    for photo, file in sidecars.items():
        lines = read_caption_text(folder / file, encoding).split("\n")
        listing.add(file, photo, filter(str.strip, lines))
    return listing
