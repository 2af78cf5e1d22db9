"""What one caption file says, before its photos are found and its splits are settled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from phicap.data.captions import problem
from phicap.data.names import clean_name
from phicap.data.shards.members import DamagedShard
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.utils.files import read_text
from phicap.utils.limits import MAX_CAPTION_FILE_BYTES, require_caption

# What pandas, R, databases and spreadsheets write for an empty cell. "None" may be a caption.
MISSING = frozenset(
    "NA N/A n/a <NA> NaN nan NULL null \\N #N/A #NA #NULL! #NAME? #REF! #VALUE! #DIV/0!".split()
)
LETTER = re.compile(r"[^\W\deE_]")  # An "e" may be a number's exponent.
BOX_NUMBERS = 4
SENTENCE_WORDS = 3


class NotCaptions(PhicapError):
    """The file is of no known kind. It may be any other file of the data set's folder."""


class Unreadable(NotCaptions):
    """The file cannot be decoded, so nothing says whether it holds captions."""


def read_caption_text(path: Path, encoding: str | None) -> str:
    """Returns a caption file's text, and raises `Unreadable` if it cannot be decoded."""
    try:
        return read_text(path, MAX_CAPTION_FILE_BYTES, encoding)
    except PhicapError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise Unreadable(
            f"{error} Or name its encoding: data.encoding=cp1252 for Excel's CSV in Western "
            "languages, or utf-16 for its Unicode text."
        ) from error


@dataclass(slots=True)
class Listed:
    """One image, as a caption file lists it."""

    name: str
    captions: list[str]
    split: str | None = None
    folder: str = ""
    """Where the photo is said to lie, below the folder of all photos."""
    coco_id: int | str | None = None
    imgid: int | None = None
    path: Path | None = None
    """The photo's path, if it lies inside the caption file."""
    listed_id: str | None = None
    """The id that a table gives beside the name. It is empty if the image's rows disagree."""
    first_view: str | None = None
    """If the image's record has several photos, the name of the first of them."""
    aliases: dict[str, str] | None = None
    """In a results file, the other cells that may name the image, by their columns' names."""
    key: str = ""
    """What the caption file knows the image by. It stays the same as the photo is looked for."""

    def __post_init__(self) -> None:
        self.key = self.key or self.file

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.name}" if self.folder else self.name


@dataclass
class Listing:
    """The images of one caption file, with notes on how it was read."""

    source: Path
    structure: Structure
    images: list[Listed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    columns: str = ""
    """What was read of the file, for the user to check."""
    by_ids: bool = False
    """Whether each entry is only a word and a text, as in many files that hold no captions."""
    flagged: list[str] = field(default_factory=list)
    """The places of the captions that the file marks as rejected or canned."""
    rivals: tuple[str, ...] = ()
    """The other columns that hold sentences."""
    word_lists: dict[str, list[str]] = field(default_factory=dict)
    """The captions that were joined from a list of single words, each with that list."""
    joined: list[str] = field(default_factory=list)
    """The places of the cells that may hold several captions, until `content.py` settles that."""
    _views: list[str] = field(default_factory=list)
    _missing: list[str] = field(default_factory=list)
    _named: dict[str, Listed] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        """Returns the lines that tell the user what was left out or read in a special way."""
        return [
            *self.problems,
            *problem(
                "Captions that mark a missing value, such as NA, which are left out", self._missing
            ),
            *problem("Cells whose lines, or parts between |, are read as one caption", self.joined),
            *problem("Captions flagged as rejected or canned, which are left out", self.flagged),
            *problem("Records with several photos, of which each gets the caption", self._views),
        ]

    @property
    def described(self) -> str:
        return f"{self.source} ({self.columns})"

    @property
    def has_text(self) -> bool:
        """Says whether it has more than boxes or classes, which YOLO, KITTI and DOTA files hold."""
        return not all(_is_label(text) for image in self.images for text in image.captions)

    def add(
        self, place: str, name: str, captions: Iterable[str], split: str | None = None
    ) -> Listed:
        """Adds one row, and returns its image, which may have other rows too.

        `place` names the row in a message, as in "line 3".
        """
        name = clean_name(name)
        if not name:
            raise PhicapError(f"{self.source}, {place}: the image's name is empty.")
        image = self._named.get(name)
        if image is None:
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
        return image

    def leave_out(self, damage: DamagedShard) -> None:
        """Goes on without a shard that cannot be read, unless it is the last one."""
        self.structure.shards.remove(damage.shard)
        if not self.structure.shards:
            raise Unreadable(str(damage)) from damage
        self.structure.damaged.append(damage.shard)
        self.problems.append(f"The shard {damage.shard} is left out: {damage.cause}")

    def add_views(
        self, place: str, names: Sequence[str], captions: list[str], split: str | None
    ) -> None:
        """Adds a record that has several photos, such as the front and side of one thing."""
        self._views.append(place)
        for name in names:
            self.add(place, name, captions, split).first_view = clean_name(names[0])

    def checked(self, place: str, captions: Iterable[str]) -> list[str]:
        """Returns the captions stripped, and without those that mark a missing value."""
        texts = [caption.strip() for caption in captions]
        require_caption(max(texts, key=len, default=""), f"{self.source}, {place}")
        if any(map(_has_several, texts)):
            self.joined.append(place)
        if MISSING.isdisjoint(texts):
            return texts
        self._missing.append(place)
        return [text for text in texts if text not in MISSING]


def _has_several(text: str) -> bool:
    """Says whether a text has several sentence-long parts, on lines or between `|`."""
    if "\n" not in text and "|" not in text:
        return False
    return sum(len(part.split()) >= SENTENCE_WORDS for part in re.split(r"[\n|]", text)) > 1


def _is_label(line: str) -> bool:
    """Says whether a line is only numbers, or a class's name with the numbers of a box."""
    fields = line.replace(",", " ").split()
    words = sum(bool(LETTER.search(field)) for field in fields)
    return words == 0 or (words == 1 and len(fields) > BOX_NUMBERS)
