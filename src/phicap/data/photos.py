"""Finding the photo of each image that a caption file lists."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phicap.data.digests import digest
from phicap.data.listing import Listed, Listing
from phicap.data.names import match_names
from phicap.data.shards.paths import photo_exists
from phicap.data.splits import split_of_folder
from phicap.errors import PhicapError

UPLOAD = re.compile(r"(?:.*/)?upload/\d+/[0-9a-f]{8}-|/data/local-files/\?d=")


@dataclass(frozen=True)
class Photos:
    folder: Path
    files: Sequence[str]
    """The photos' paths, relative to the folder."""

    def folder_of(self, listing: Listing, split: str | None) -> str:
        """Returns the folder from which a caption file's names start, or "" for the top one.

        That is the caption file's own folder, or the only folder of its split.
        """
        source_folder = os.path.abspath(listing.source.parent)
        beside = os.path.relpath(source_folder, os.path.abspath(self.folder)).replace(os.sep, "/")
        is_metadata = listing.source.stem.lower() == "metadata"
        if not beside.startswith(".") and (is_metadata or split_of_folder(f"{beside}/")):
            return beside
        folders = {file.rpartition("/")[0] for file in self.files} if split else set()
        of_split = [folder for folder in folders if split_of_folder(f"{folder}/") == split]
        return of_split[0] if len(of_split) == 1 else ""

    def locate(self, images: Sequence[Listed], source: Path) -> list[str | None]:
        """Returns each image's file, or None if it is missing.

        A file is given relative to the folder, unless it lies outside.
        """
        matches = match_names([image.file for image in images], self.files)
        # Label Studio puts a random prefix before the name of each upload.
        uploads = [
            at for at, image in enumerate(images) if not matches[at] and UPLOAD.match(image.name)
        ]
        if uploads:
            names = [UPLOAD.sub("", images[at].name) for at in uploads]
            counts = Counter(names)
            upload_matches = match_names(names, self.files)
            for at, name, places in zip(uploads, names, upload_matches, strict=True):
                matches[at] = places if counts[name] == 1 else []
        return [
            self._choose_file(image, places, source)
            for image, places in zip(images, matches, strict=True)
        ]

    def _choose_file(self, image: Listed, places: list[int], source: Path) -> str | None:
        """Returns an image's file, given the `places` of the files that its name may mean."""
        if image.path:
            is_below = image.path.is_relative_to(self.folder)
            return str(image.path.relative_to(self.folder) if is_below else image.path.absolute())
        files = [self.files[place] for place in places]
        if files == [image.file]:
            return image.file
        if photo_exists(os.path.join(self.folder, image.file)):
            return image.file
        beside = os.path.abspath(os.path.join(os.path.dirname(source), image.name))
        if not files and photo_exists(beside):
            return beside
        if split := split_of_folder(image.file):  # `train/1.jpg` is never `test/1.jpg`.
            files = [file for file in files if split_of_folder(file) in (None, split)]
        # Kaggle's Flickr30k holds every photo twice.
        if len(files) > 1 and len({digest(self.folder / file) for file in files}) > 1:
            raise PhicapError(
                f"{source}: {image.name} may be {self.folder / files[0]} or {files[1]}.\n"
                "Write its folder and suffix there, or set data.images=FOLDER."
            )
        return min(files, key=len, default=None)


def same_file(first: Path, second: Path) -> bool:
    """Says whether both files exist and have the same bytes."""
    known = digest(first)
    return known is not None and known == digest(second)
