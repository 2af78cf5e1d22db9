"""Which of a table's columns, or of a record's keys, hold the image, captions and split.

A column is taken only where it is the one candidate. Its name and its first values decide.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from phicap.data.readers.rows import names_image
from phicap.data.splits import SPLIT_NAMES
from phicap.errors import PhicapError, some
from phicap.text.shapes import is_number, is_prose, is_single_word

# Names are compared in lower case, without spaces and punctuation.
_PICTURE = "(image|img|photo|picture|pic)"
FILE = re.compile(rf"{_PICTURE}s?|{_PICTURE}?(file|filename|path|filepath)|{_PICTURE}name")
IMAGE_LIKE = re.compile(rf"(?!.*(caption|text|desc|width|height|size|url)).*({_PICTURE}|file).*")
ID = re.compile("id|name")
IMAGE_ID = re.compile(rf"({_PICTURE}|coco)id")
# Each may have a number, as in `caption_2`.
CAPTION = re.compile(r".*caption.*")
TEXT = re.compile(
    r"(text|sentences?|raw|descriptions?|comment|prompt|alttext|alt|conversations?|messages)\d*"
)
ANSWER = re.compile("answers?|responses?|completion|output")
PREDICTION = re.compile(
    r".*(predict|generat|hypothes).*"
    r"|(pred|gen|hyp|model|output|result)s?(captions?|text)?|candidate"
)
REFERENCE = re.compile(
    r".*(reference|groundtruth).*|(gt|ref|gold|true|target|human|label)s?(captions?|texts?)?\d*"
)
SPLIT = re.compile("split|partition|subset|set")
SPLIT_LIKE = re.compile(".*split.*|phase|fold|stage|mode|usage|dataset")
FIX = "Rename them `image` and `caption`, or set data.image_column and data.caption_column."
ROWS_LOOKED_AT = 100
Parts = Literal["one", "several"]


class ColumnNames(NamedTuple):
    """The columns that the user named, and what else decides how a file is read."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    table: str | None = None
    """A workbook's sheet, or the key under which a JSON file has its records."""
    parts: Parts | None = None
    """How many captions a text file's lines are, or a list's single words."""
    version: int = 2
    """`data.version`."""
    of_results: bool = False
    """Whether the file holds a system's captions, which may stand beside their references."""


class Columns(NamedTuple):
    image: int
    captions: list[int]
    split: int | None
    id: int | None = None
    """The column that gives the image an id beside its name."""
    rivals: tuple[str, ...] = ()
    """The names of the other columns that hold sentences."""

    def described(self, header: Sequence[str]) -> str:
        def names(places: list[int]) -> str:
            return ", ".join(repr(header[x].strip()) if header[x] else str(x + 1) for x in places)

        split = [] if self.split is None else [self.split]
        parts = {"image": [self.image], "caption": self.captions, "split": split}
        return "; ".join(f"{part} from column {names(x)}" for part, x in parts.items() if x)


class _Table:
    """A header, with the first values of each of its columns."""

    def __init__(self, header: Sequence[str], place: str) -> None:
        self.header, self.place = header, place
        self.keys = list(map(column_key, header))
        self.values: list[list[object]] = []

    def look_at(self, rows: Iterable[Sequence[object]]) -> None:
        first = list(islice(rows, ROWS_LOOKED_AT))
        self.values = [[row[at] for row in first if at < len(row)] for at in range(len(self.keys))]

    def like(self, *patterns: re.Pattern[str]) -> list[int]:
        return [at for at, key in enumerate(self.keys) if any(x.fullmatch(key) for x in patterns)]

    def called(self, name: str) -> list[int]:
        exactly = [at for at, each in enumerate(self.header) if each.strip() == name]
        return exactly or [at for at, key in enumerate(self.keys) if key == column_key(name)]

    def has_prose(self, at: int) -> bool:
        is_numbering = self.keys[at].endswith("number")  # Kaggle's has a caption spilt into it.
        return not is_numbering and any(is_prose(str(cell)) for cell in self.values[at])

    def has_only(self, test: Callable[[str], bool], at: int) -> bool:
        cells = [str(cell) for cell in self.values[at] if cell not in (None, "")]
        return bool(cells) and all(map(test, cells))

    def require_one(self, found: list[int], what: str, key: str) -> None:
        if len(found) > 1:
            names = listed([self.header[at] for at in found])
            raise PhicapError(
                f"{self.place}: the {what} may be in any of {names}. "
                f"Choose one with data.{key}_column."
            )


def find_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], named: ColumnNames, place: str
) -> Columns | None:
    """None if no column names the image. A test split's table may have no captions."""
    table = _Table(header, place)
    images = table.called(named.image) if named.image else table.like(FILE, IMAGE_LIKE, ID)
    if not images:
        return None
    table.look_at(rows)
    if not named.image:
        # Sentences under a key such as `image1` are that image's captions.
        surely = table.like(FILE, ID)
        images = [at for at in images if at in surely or not table.has_only(_is_sentence, at)]
        images = _images(images, table.like(FILE), table.like(ID), table.values)
    if not images:
        return None

    prose = [at for at in range(len(header)) if at not in images and table.has_prose(at)]
    captions = _caption_columns(table, prose, named)
    table.require_one(images, "images' names", "image")
    splits = table.called(named.split) if named.split else table.like(SPLIT)
    if not (splits or named.split):
        splits = [at for at in table.like(SPLIT_LIKE) if _are_splits(table.values[at])]
    table.require_one(splits, "splits", "split")
    if named.split and not splits and captions:
        raise PhicapError(f"{place} has no column {named.split!r}, but: {listed(header)}.")

    ids = [] if named.image else table.like(IMAGE_ID) or table.called("id")
    id_column = next((at for at in ids if at not in images), None)
    rivals = tuple(header[at] for at in prose if at not in captions)
    return Columns(images[0], captions, next(iter(splits), None), id_column, rivals)


def _is_sentence(text: str) -> bool:
    return is_prose(text) and not names_image(text.strip("[]'"))


def _caption_columns(table: _Table, prose: list[int], named: ColumnNames) -> list[int]:
    """`prose` are the columns that hold sentences. Several are taken only if they are numbered."""
    if named.caption:
        numbered = re.compile(re.escape(column_key(named.caption)) + r"\d*")
        return table.called(named.caption) or table.like(numbered)
    found = _of_a_system(table, prose) if named.of_results else _of_people(table, prose)
    kinds = {table.keys[at].rstrip("0123456789"): at for at in found}
    table.require_one(list(kinds.values()), "captions", "caption")
    return found


def _of_a_system(table: _Table, prose: list[int]) -> list[int]:
    """A results file often holds the references too, and may call those `captions`."""
    if predictions := [at for at in table.like(PREDICTION) if at in prose]:
        return predictions
    candidates = _captions(table, prose)
    if answers := [at for at in table.like(ANSWER) if at in prose]:
        others = [at for at in candidates if table.keys[at] != "prompt"]  # That is the question.
        candidates = sorted({*answers, *others})
    return [at for at in candidates if at not in table.like(REFERENCE)] or candidates


def _of_people(table: _Table, prose: list[int]) -> list[int]:
    found = _captions(table, prose)
    references = [at for at in table.like(REFERENCE) if at in prose and at not in found]
    if [table.keys[at] for at in found] == ["prompt"]:  # Then it may be a question.
        return found + table.like(ANSWER)
    if found and set(found) <= set(table.like(PREDICTION)):
        return found + references
    return found or [at for at in references if not table.keys[at].startswith("label")]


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


def _captions(table: _Table, prose: list[int]) -> list[int]:
    """Returns the candidates. A column's name counts only if its content bears it out."""
    named = table.like(CAPTION)
    plain = [at for at in named if re.fullmatch(r"(image)?captions?\d*", table.keys[at])]
    if prose:  # As in `Caption #`.
        plain = [at for at in plain if not table.has_only(is_number, at)]
    found = [at for at in named if at in plain or at in prose]
    if found and all(table.has_only(is_single_word, at) for at in found):
        return sorted({*found, *prose})
    if found:
        return found
    if not (texts := table.like(TEXT)):
        return []
    # Beside a column of sentences, `comment` may be a remark on them, and "ok" is no caption.
    return prose if set(texts) & set(prose) else sorted({*prose, *texts})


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
