"""Which of a table's columns, or of a record's keys, hold the image, captions and split.

A column is taken only where it is the one candidate. Its name and its first values decide.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from phicap.data.readers.rows import names_image
from phicap.data.shards.members import Embedded
from phicap.data.splits import SPLIT_NAMES
from phicap.errors import PhicapError, some
from phicap.text.shapes import is_number, is_prose, is_single_word

# Names are compared in lower case, without spaces and punctuation.
_PICTURE = "(image|img|photo|picture|pic)"
FILE = re.compile(rf"{_PICTURE}s?|{_PICTURE}?(file|filename|path|filepath)|{_PICTURE}name")
IMAGE_LIKE = re.compile(rf"(?!.*(caption|text|desc|width|height|size|url)).*({_PICTURE}|file).*")
IMAGE_FORMAT = re.compile("jpg|png|webp")  # img2dataset names the column of photos so.
ID = re.compile("id|name")
IMAGE_ID = re.compile(rf"({_PICTURE}|coco)id")
# A caption column's name may end in a number, as in `caption_2`.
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
LONGEST_ALIAS = 2048  # An address fits, but a photo in Base64 does not.
Parts = Literal["one", "several"]


class ColumnNames(NamedTuple):
    """The columns that the user named, and what else decides how a file is read."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    table: str | None = None
    """A workbook's sheet, or the key under which a JSON file has its records."""
    parts: Parts | None = None
    """Whether a text's lines or parts between `|`, or a list's words, are separate captions."""
    version: int = 2
    """The value of `data.version`."""
    of_results: bool = False
    """Whether the file holds a system's captions, which may stand beside their references."""


class Columns(NamedTuple):
    """The places of the columns that are read, counted from 0."""

    image: int
    captions: list[int]
    split: int | None
    id: int | None = None
    """The column that gives the image an id beside its name."""
    rivals: tuple[str, ...] = ()
    """The names of the other columns that hold sentences."""
    spare: tuple[tuple[str, int], ...] = ()
    """In a results file, the name and place of each other column, which may name the image too."""

    def described(self, header: Sequence[str]) -> str:
        """Returns which columns are read, in words for the user."""

        def name(at: int) -> str:
            return repr(header[at].strip()) if header[at] else str(at + 1)

        split = [] if self.split is None else [self.split]
        parts = {"image": [self.image], "caption": self.captions, "split": split}
        return "; ".join(
            f"{part} from column {', '.join(map(name, places))}"
            for part, places in parts.items()
            if places
        )


class _Table:
    """A header, with the first values of each of its columns."""

    def __init__(self, header: Sequence[str], place: str) -> None:
        self.header = header
        self.place = place
        self.keys = list(map(column_key, header))
        self.values: list[list[object]] = []

    def look_at(self, rows: Iterable[Sequence[object]]) -> None:
        """Takes each column's first values from `rows`."""
        first = list(islice(rows, ROWS_LOOKED_AT))
        self.values = [[row[at] for row in first if at < len(row)] for at in range(len(self.keys))]

    def like(self, *patterns: re.Pattern[str]) -> list[int]:
        """Returns the columns whose key matches one of the patterns."""
        return [
            at
            for at, key in enumerate(self.keys)
            if any(pattern.fullmatch(key) for pattern in patterns)
        ]

    def called(self, name: str) -> list[int]:
        """Returns the columns with exactly this name or, failing those, with its key."""
        exactly = [at for at, title in enumerate(self.header) if title.strip() == name]
        return exactly or [at for at, key in enumerate(self.keys) if key == column_key(name)]

    def has_prose(self, at: int) -> bool:
        # In Kaggle's Flickr30k table, one caption has spilt into the column of numbers.
        is_numbering = self.keys[at].endswith("number")
        return not is_numbering and any(is_prose(str(cell)) for cell in self.values[at])

    def has_only(self, test: Callable[[str], bool], at: int) -> bool:
        """Says whether a column has values, and all that are not empty pass `test`."""
        cells = [str(cell) for cell in self.values[at] if cell not in (None, "")]
        return bool(cells) and all(map(test, cells))

    def require_one(self, candidates: list[int], what: str, key: str) -> None:
        """Raises, and asks the user to choose, if several columns may hold `what`."""
        if len(candidates) > 1:
            names = listed([self.header[at] for at in candidates])
            raise PhicapError(
                f"{self.place}: the {what} may be in any of {names}. "
                f"Choose one with data.{key}_column."
            )


def find_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], named: ColumnNames, place: str
) -> Columns | None:
    """Returns the columns to read, or None if no column names the image.

    The caption columns may be none, because a test split's table need not have captions.
    """
    table = _Table(header, place)
    images = table.called(named.image) if named.image else table.like(FILE, IMAGE_LIKE, ID)
    images = images or ([] if named.image else table.like(IMAGE_FORMAT))
    if not images:
        return None
    table.look_at(rows)
    if not named.image:
        # Sentences under a key such as `image1` are that image's captions.
        surely = table.like(FILE, ID)
        images = [at for at in images if at in surely or not table.has_only(_is_sentence, at)]
        images = _image_columns(images, table.like(FILE), table.like(ID), table.values)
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
    may_have_aliases = named.of_results and not named.image
    spare = tuple(
        (title, at)
        for at, title in enumerate(header)
        if may_have_aliases and at not in (images[0], *captions)
    )
    return Columns(images[0], captions, next(iter(splits), None), id_column, rivals, spare)


def _is_sentence(text: str) -> bool:
    return is_prose(text) and not names_image(text.strip("[]'"))


def _caption_columns(table: _Table, prose: list[int], named: ColumnNames) -> list[int]:
    """Returns the captions' columns. Several are taken only if they are numbered.

    `prose` are the columns that hold sentences.
    """
    if named.caption:
        numbered = re.compile(re.escape(column_key(named.caption)) + r"\d*")
        return table.called(named.caption) or table.like(numbered)
    if named.of_results:
        columns = _result_columns(table, prose)
    else:
        columns = _reference_columns(table, prose, named.version)
    _require_one_series(table, columns)
    return columns


def _require_one_series(table: _Table, columns: list[int]) -> None:
    """Raises, and asks the user to choose, unless the columns' names differ only in a number."""
    series = defaultdict(list)
    for at in columns:
        series[table.keys[at].rstrip("0123456789")].append(table.header[at])
    if len(series) < 2:
        return
    choices = [
        listed(names) if len(names) == 1 else f"{listed(names[:1])} to {listed(names[-1:])}"
        for names in series.values()
    ]
    message = (
        f"{table.place}: the captions may be in any of {some(choices, 8)}. "
        "Choose one with data.caption_column."
    )
    for (key, names), choice in zip(series.items(), choices, strict=True):
        if len(names) > 1 and key not in table.keys:
            message += f"\nTo read all of {choice}, set data.caption_column={key}."
    raise PhicapError(message)


def _result_columns(table: _Table, prose: list[int]) -> list[int]:
    """Returns the columns that may hold a system's captions.

    A results file often holds the references too, and may call those `captions`.
    """
    if predictions := [at for at in table.like(PREDICTION) if at in prose]:
        return predictions
    candidates = _caption_candidates(table, prose)
    if answers := [at for at in table.like(ANSWER) if at in prose]:
        # Beside an answer, a prompt is the question.
        others = [at for at in candidates if table.keys[at] != "prompt"]
        candidates = sorted({*answers, *others})
    return [at for at in candidates if at not in table.like(REFERENCE)] or candidates


def _reference_columns(table: _Table, prose: list[int], version: int) -> list[int]:
    """Returns the columns that may hold a data set's own captions."""
    candidates = _caption_candidates(table, prose)
    references = [at for at in table.like(REFERENCE) if at in prose and at not in candidates]
    if [table.keys[at] for at in candidates] == ["prompt"]:  # A lone prompt may be a question.
        return candidates + table.like(ANSWER)
    if candidates and set(candidates) <= set(table.like(PREDICTION)):
        return candidates + references
    references = [at for at in references if not table.keys[at].startswith("label")]
    if version == 1:
        return candidates or references
    # Beside a column such as `references`, `caption` may be what a system wrote.
    return references + candidates


def _image_columns(
    by_name: list[int], files: list[int], ids: list[int], values: list[list[object]]
) -> list[int]:
    """Returns the columns that may give the image: photos, or else file names, or else ids.

    By their headers, the columns `by_name` may give the image, `files` hold files and `ids` ids.
    """
    if photos := [at for at, cells in enumerate(values) if any(map(is_photo, cells))]:
        return [at for at in photos if at in files] or photos
    names = {at: list(map(_file_name, cells)) for at, cells in enumerate(values)}
    by_content = [
        at for at, cells in names.items() if 2 * sum(map(names_image, cells)) > len(cells)
    ]
    candidates = (
        [at for at in by_content if at in files]
        or [at for at in by_content if "://" not in str(values[at])]
        or [at for at in by_name if at in files]
        or [at for at in by_name if at not in ids]
    )
    if not candidates:
        # Photos may be saved under their ids, or under their addresses' own numbers.
        candidates = list(ids)
        for at in by_content:
            if any(_are_other_numbers(names[at], names[id_column]) for id_column in ids):
                candidates.append(at)
    # Two columns that name the same files, as `file_name` and `path` may, are one candidate.
    longest_last = sorted(candidates, key=lambda at: len(str(values[at])))
    distinct = {tuple(names[at]) or at: at for at in longest_last}
    return sorted(distinct.values())


def _are_other_numbers(files: list[str], ids: list[str]) -> bool:
    """Says whether the files' names and the ids are all numbers, but not the same numbers."""
    stems = (file.partition(".")[0] for file in files)
    pairs = list(zip(stems, ids, strict=False))
    if not all((stem + image_id).isdigit() for stem, image_id in pairs):
        return False
    return any(stem.lstrip("0") != image_id.lstrip("0") for stem, image_id in pairs)


def _are_splits(cells: list[object]) -> bool:
    return bool(cells) and all(str(cell).strip().lower() in SPLIT_NAMES for cell in cells)


def _caption_candidates(table: _Table, prose: list[int]) -> list[int]:
    """Returns the columns that may hold captions. A name counts if the content bears it out."""
    named = table.like(CAPTION)
    plain = [at for at in named if re.fullmatch(r"(image)?captions?\d*", table.keys[at])]
    if prose:  # A column such as `Caption #` may only number the sentences of another.
        plain = [at for at in plain if not table.has_only(is_number, at)]
    candidates = [at for at in named if at in plain or at in prose]
    if candidates and all(table.has_only(is_single_word, at) for at in candidates):
        return sorted({*candidates, *prose})
    if candidates:
        return candidates
    texts = table.like(TEXT)
    if not texts:
        return []
    # Beside a column of sentences, `comment` may be a remark on them, and "ok" is no caption.
    return prose if set(texts) & set(prose) else sorted({*prose, *texts})


def is_caption_key(key: str) -> bool:
    """Says whether a result of `column_key` names captions or text."""
    return bool(CAPTION.fullmatch(key) or TEXT.fullmatch(key))


def aliases_in(cells: Iterable[tuple[str, object]]) -> dict[str, str]:
    """Returns those of a result's cells that may name its image, by their columns' names.

    A number is taken for a name only in a column that is named for files.
    """
    return {
        title: str(cell).strip()
        for title, cell in cells
        if isinstance(cell, str | int)
        and 0 < len(str(cell)) <= LONGEST_ALIAS
        and (FILE.fullmatch(column_key(title)) or not is_number(str(cell)))
    }


def is_photo(value: object) -> bool:
    """Says whether a cell holds a photo, as Hugging Face stores them in Parquet."""
    return isinstance(value.get("bytes") if isinstance(value, dict) else value, bytes | Embedded)


def _file_name(value: object) -> str:
    """Returns the file name in a cell, without folders. In a list, the first entry counts."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("path")
    return re.split(r"[/\\]", str(value))[-1]


def listed(header: Sequence[str]) -> str:
    """Returns the first few names, in quotes, for a message."""
    return some([repr(name.strip()[:30]) for name in header if name.strip()], 8)


def column_key(name: str) -> str:
    """Returns a column's name as it is compared: in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
