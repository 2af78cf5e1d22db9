"""What one caption file says, before its photos are found and its splits are settled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from phicap.data.names import clean_name
from phicap.errors import PhicapError
from phicap.limits import require_caption


class NotCaptions(PhicapError):
    """The file is of no known kind. It may be any other file of the data set's folder."""


@dataclass(slots=True)
class Listed:
    name: str
    captions: list[str]
    split: str | None = None
    folder: str = ""
    """Where the photo is said to lie, below the folder of all photos."""
    coco_id: int | str | None = None
    imgid: int | None = None

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.name}" if self.folder else self.name


@dataclass
class Listing:
    source: Path
    images: list[Listed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _named: dict[str, Listed] = field(default_factory=dict)

    def add(self, place: str, name: str, captions: Iterable[str], split: str | None = None) -> None:
        """One row of a file in which an image may have many. `place` is as in "line 3"."""
        if not (name := clean_name(name)):
            raise PhicapError(f"{self.source}, {place}: the image's name is empty.")
        if (image := self._named.get(name)) is None:
            image = self._named[name] = Listed(name, [])
            self.images.append(image)
        if split and image.split not in (None, split):
            raise PhicapError(
                f"{self.source}, {place}: {name} is in the {split} split here, and in "
                f"{image.split} above.\nKeep each image in one split or, if they are two files, "
                "write their folders."
            )
        image.split = split or image.split
        image.captions += self.checked(place, captions)

    def checked(self, place: str, captions: Iterable[str]) -> list[str]:
        texts = [caption.strip() for caption in captions]
        require_caption(max(texts, key=len, default=""), f"{self.source}, {place}")
        return texts
