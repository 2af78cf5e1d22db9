"""Saving each caption in a text file beside its photo."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from phicap.data.folders import is_image_name
from phicap.data.readers.sidecars import find_sidecars
from phicap.data.saving.base import Destination
from phicap.data.shards.paths import shard_of
from phicap.errors import PhicapError
from phicap.utils.files import replacing


class Sidecars(Destination):
    def __init__(self, photos: Sequence[str], overwrite: bool) -> None:
        super().__init__(photos, overwrite)
        by_folder = defaultdict(list)
        for photo in self.photos:
            by_folder[Path(photo).parent].append(photo)
        self._texts: dict[str, Path] = {}
        for folder, own in by_folder.items():
            if shard := shard_of(own[0]):
                raise PhicapError(
                    f"No text can lie beside a photo that is inside {shard}. Use --output FILE."
                )
            self._texts.update(_text_files(folder, own))

    def to_caption(self) -> list[str]:
        return list(filter(self._is_free, self.photos))

    def add(self, photo: str, caption: str) -> None:
        if self._is_free(photo):  # The user may have written one while the job ran.
            # A line break would be read as the start of another caption.
            line = " ".join(caption.split()) + "\n"
            with replacing(self._texts[photo]) as scratch:
                scratch.write_text(line, "utf-8")

    def save(self) -> None:
        """Does nothing, since each text is written as it comes."""

    def _is_free(self, photo: str) -> bool:
        text = self._texts[photo]
        return self.overwrite or not text.exists() or not text.read_bytes().strip()


def _text_files(folder: Path, photos: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yields each photo of one folder with the text file that it has, or that it would get.

    That is `dog.txt` for `dog.jpg`, but `dog.jpg.txt` if there is a `dog.png` too.
    """
    files = os.listdir(folder) if folder.is_dir() else []
    stems = Counter(Path(file).stem.casefold() for file in files if is_image_name(file))
    existing = find_sidecars([Path(photo).name for photo in photos], files).values()
    for photo in photos:
        path = Path(photo)
        own = [texts[path.name] for texts in existing if path.name in texts]
        own.sort(key=lambda name: not (folder / name).stat().st_size)
        stem = path.name if stems[path.stem.casefold()] > 1 else path.stem
        yield photo, folder / (own[0] if own else f"{stem}.txt")
