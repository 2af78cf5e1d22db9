"""Flickr8k's own files: `Flickr8k.token.txt` and the three split lists beside it."""

import re
from collections import defaultdict
from pathlib import Path

from phicap.data.captions import CaptionedImage, CaptionSet, problem
from phicap.errors import PhicapError
from phicap.files import read_text

SPLIT_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
# A spreadsheet may quote both fields. No token or score depends on a caption's quotes.
LINE = re.compile(r'"?(?P<name>[^\t]+?)#\d+"?(?:[\s,;]\s*(?P<caption>[^\t]*))?')


def read_flickr8k(path: Path, images: Path) -> CaptionSet:
    captions = read_token_file(path)
    splits = {}
    for split, list_name in SPLIT_LISTS.items():
        listing = path.with_name(list_name)
        if not listing.is_file():
            raise PhicapError(
                f"{listing} is missing. It comes with the captions, in Flickr8k_text.zip."
            )
        names = filter(None, map(str.strip, read_text(listing).split("\n")))
        splits[split] = [
            CaptionedImage(name, images / name, tuple(captions.get(name, ()))) for name in names
        ]
    listed = {image.name for split_images in splits.values() for image in split_images}
    unlisted = [name for name in captions if name not in listed]
    return CaptionSet.checked(
        path, splits, problem("Images in no split, which are left out", unlisted)
    )


def read_token_file(path: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if match := LINE.fullmatch(line.strip()):
            captions[match["name"]].append(match["caption"] or "")
        elif line.strip():
            raise PhicapError(
                f"{path}, line {number}: expected two columns, NAME#NUMBER and a caption, "
                f"but found {line[:120]!r}."
            )
    return captions
