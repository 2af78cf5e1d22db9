"""Finding the photo of each image that a caption file lists."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phicap.data.digests import digest
from phicap.data.listing import Listed, Listing
from phicap.data.names import match_names
from phicap.data.splits import split_of_folder
from phicap.errors import PhicapError

UPLOAD = re.compile(r"(?:.*/)?upload/\d+/[0-9a-f]{8}-|/data/local-files/\?d=")


@dataclass(frozen=True)
class Photos:
    folder: Path
    files: Sequence[str]
    """Relative to the folder."""

    def folder_of(self, listing: Listing, split: str | None) -> str:
        """Where a caption file's names start: its own folder, or the one of its split."""
        own, root = (os.path.abspath(path) for path in (listing.source.parent, self.folder))
        beside = os.path.relpath(own, root).replace(os.sep, "/")
        is_metadata = listing.source.stem.lower() == "metadata"
        if not beside.startswith(".") and (is_metadata or split_of_folder(f"{beside}/")):
            return beside
        folders = {file.rpartition("/")[0] for file in self.files} if split else set()
        of_split = [folder for folder in folders if split_of_folder(f"{folder}/") == split]
        return of_split[0] if len(of_split) == 1 else ""

    def locate(self, images: Sequence[Listed], source: Path) -> list[str | None]:
        """Each image's file, relative to the folder unless it lies outside, or None."""
        found = match_names([image.file for image in images], self.files)
        # Label Studio puts a random prefix before the name of each upload.
        if uploads := [at for at, x in enumerate(images) if not found[at] and UPLOAD.match(x.name)]:
            names = [UPLOAD.sub("", images[at].name) for at in uploads]
            counts = Counter(names)
            for at, name, places in zip(
                uploads, names, match_names(names, self.files), strict=True
            ):
                found[at] = places if counts[name] == 1 else []
        return [self._one(image, x, source) for image, x in zip(images, found, strict=True)]

    def _one(self, image: Listed, places: list[int], source: Path) -> str | None:
        if image.path:
            return str(image.path)
        files = [self.files[place] for place in places]
        if files == [image.file]:
            return image.file
        if os.path.isfile(os.path.join(self.folder, image.file)):
            return image.file
        beside = os.path.abspath(os.path.join(os.path.dirname(source), image.name))
        if not files and os.path.isfile(beside):
            return beside
        if split := split_of_folder(image.file):  # `train/1.jpg` is never `test/1.jpg`.
            files = [file for file in files if split_of_folder(file) in (None, split)]
        # Kaggle's Flickr30k holds every photo twice.
        if files[1:] and len({digest(self.folder / file) for file in files}) > 1:
            raise PhicapError(
                f"{source}: {image.name} may be {self.folder / files[0]} or {files[1]}.\n"
                "Write its folder and suffix there, or set data.images=FOLDER."
            )
        return min(files, key=len, default=None)


def same_file(first: Path, second: Path) -> bool:
    return os.path.isfile(first) and os.path.isfile(second) and filecmp.cmp(first, second, False)
