"""Where `phicap caption` saves its captions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self


class Destination(ABC):
    """It never replaces a caption that is there, unless it was made with `overwrite`."""

    def __init__(self, photos: Sequence[str], overwrite: bool) -> None:
        self.photos = list(dict.fromkeys(photos))
        self.overwrite = overwrite

    @abstractmethod
    def to_caption(self) -> list[str]:
        """Returns the photos that have no caption here yet or, with `overwrite`, all of them."""

    @abstractmethod
    def add(self, photo: str, caption: str) -> None: ...

    @abstractmethod
    def save(self) -> None:
        """Writes the captions that `add` has held back."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Saves even if the job has failed or was interrupted."""
        self.save()
