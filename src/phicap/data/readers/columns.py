"""Which of a table's columns, or of a record's keys, hold the image, captions and split.

A column is taken only where it is the one candidate. Its name and its first values decide.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from phicap.data.readers.rows import names_image
from phicap.data.splits import SPLIT_NAMES
from phicap.errors import PhicapError, some

# Names are compared in lower case, without spaces and punctuation.
_PICTURE = "(image|img|photo|picture|pic)"
FILE = re.compile(rf"{_PICTURE}s?|{_PICTURE}?(file|filename|path|filepath)|{_PICTURE}name")
IMAGE_LIKE = re.compile(rf"(?!.*(caption|text|desc|width|height|size|url)).*({_PICTURE}|file).*")
ID = re.compile("id|name")
# Each may have a number, as in `caption_2`.
CAPTION = re.compile(r".*caption.*")
TEXT = re.compile(
    r"(text|sentences?|raw|descriptions?|comment|prompt|alttext|alt|conversations?|messages)\d*"
)
ANSWER = re.compile("answers?|responses?|completion|output")
SPLIT = re.compile("split|partition|subset|set")
SPLIT_LIKE = re.compile(".*split.*|phase|fold|stage|mode|usage|dataset")
FIX = "Rename them `image` and `caption`, or set data.image_column and data.caption_column."
ROWS_LOOKED_AT = 100
PROSE = re.compile(r"[^\W\d]\S*\s+\S+\s+\S*[^\W\d]")  # Three words.


class ColumnNames(NamedTuple):
    """Those that the user named."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    table: str | None = None
    """A workbook's sheet, or the key under which a JSON file has its records."""


class Columns(NamedTuple):
    image: int
    captions: list[int]
    split: int | None

    def described(self, header: Sequence[str]) -> str:
        def names(places: list[int]) -> str:
            return ", ".join(repr(header[x].strip()) if header[x] else str(x + 1) for x in places)

        split = [] if self.split is None else [self.split]
        parts = {"image": [self.image], "caption": self.captions, "split": split}
        return "; ".join(f"{part} from column {names(x)}" for part, x in parts.items() if x)


def find_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], named: ColumnNames, place: str
) -> Columns | None:
    """None if no column names the image. A test split's table may have no captions."""
    keys = list(map(column_key, header))

    def like(*patterns: re.Pattern[str]) -> list[int]:
        return [at for at, key in enumerate(keys) if any(x.fullmatch(key) for x in patterns)]

    def called(name: str) -> list[int]:
        exactly = [at for at, each in enumerate(header) if each.strip() == name]
        return exactly or [at for at, key in enumerate(keys) if key == column_key(name)]

    def only(found: list[int], what: str, key: str) -> None:
        if len(found) > 1:
            raise PhicapError(
                f"{place}: the {what} may be in any of {listed([header[at] for at in found])}. "
                f"Choose one with data.{key}_column."
            )

    if not (images := called(named.image) if named.image else like(FILE, IMAGE_LIKE, ID)):
        return None
    first = list(islice(rows, ROWS_LOOKED_AT))
    values = [[row[at] for row in first if at < len(row)] for at in range(len(header))]
    if not named.image:
        images = _images(images, like(FILE), like(ID), values)

    if named.caption:
        numbered = re.compile(re.escape(column_key(named.caption)) + r"\d*")
        captions = called(named.caption) or like(numbered)
    else:
        others = [at for at in range(len(header)) if at not in images]
        captions = _captions(like(CAPTION), like(TEXT), others, values, keys)
        if [keys[at] for at in captions] == ["prompt"]:  # Then it may be a question.
            captions += like(ANSWER)
        only(
            list({keys[at].rstrip("0123456789"): at for at in captions}.values()),
            "captions",
            "caption",
        )
    only(images, "images' names", "image")
    splits = called(named.split) if named.split else like(SPLIT)
    if not (splits or named.split):
        splits = [at for at in like(SPLIT_LIKE) if _are_splits(values[at])]
    only(splits, "splits", "split")
    if named.split and not splits and captions:
        raise PhicapError(f"{place} has no column {named.split!r}, but: {listed(header)}.")
    return Columns(images[0], captions, splits[0] if splits else None)


def _images(
    by_name: list[int], files: list[int], ids: list[int], values: list[list[object]]
) -> list[int]:
    """Photos themselves come before file names, and those before ids."""
    if photos := [at for at, cells in enumerate(values) if any(map(is_photo, cells))]:
        return [at for at in photos if at in files] or photos
    names = {at: list(map(_file_name, cells)) for at, cells in enumerate(values)}
    named = [at for at, cells in names.items() if 2 * sum(map(names_image, cells)) > len(cells)]
    found = [at for at in named if at in files] or [x for x in named if "://" not in str(values[x])]
    found = found or [at for at in by_name if at in files] or [x for x in by_name if x not in ids]
    if not found:  # Photos may be saved under their ids, or under their addresses' own numbers.
        found = [*ids, *(x for x in named if any(_other_numbers(names[x], names[y]) for y in ids))]
    # Two columns that name the same files, as `file_name` and `path` may, are one candidate.
    longest_last = sorted(found, key=lambda at: len(str(values[at])))
    return sorted({tuple(names[at]) or at: at for at in longest_last}.values())


def _other_numbers(files: list[str], ids: list[str]) -> bool:
    pairs = [(file.partition(".")[0], each) for file, each in zip(files, ids, strict=False)]
    return all((x + y).isdigit() for x, y in pairs) and any(
        x.lstrip("0") != y.lstrip("0") for x, y in pairs
    )


def _are_splits(cells: list[object]) -> bool:
    return bool(cells) and all(str(cell).strip().lower() in SPLIT_NAMES for cell in cells)


def _captions(
    captions: list[int],
    texts: list[int],
    others: list[int],
    values: list[list[object]],
    keys: list[str],
) -> list[int]:
    """`captions` have that word in their name, and `texts` a name that a remark may have too."""

    def wordy(at: int) -> bool:
        is_number = keys[at].endswith("number")  # One of Kaggle's has a caption spilt into it.
        return at in others and not is_number and any(PROSE.search(str(x)) for x in values[at])

    plain = [at for at in captions if re.fullmatch(r"(image)?captions?\d*", keys[at])]
    if found := [at for at in captions if at in plain or wordy(at)]:
        return found
    prose = list(filter(wordy, others))
    # Beside a column of sentences, `comment` may be a remark on them, and "ok" is no caption.
    return sorted({*prose, *(() if set(texts) & set(prose) else texts)}) if texts else []


def is_photo(value: object) -> bool:
    """As Hugging Face stores one in Parquet."""
    return isinstance(value.get("bytes") if isinstance(value, dict) else value, bytes)


def _file_name(value: object) -> str:
    value = value[0] if isinstance(value, list) and value else value
    return re.split(r"[/\\]", str(value.get("path") if isinstance(value, dict) else value))[-1]


def listed(header: Sequence[str]) -> str:
    return some([repr(name.strip()[:30]) for name in header if name.strip()], 8)


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
