"""The caption table: one Arrow row for each image, and views of some of its rows.

A large set's table lies in the cache, and is memory-mapped. Texts are stored as bytes, because a
file's name need not be valid Unicode.
"""

import hashlib
import json
import os
from array import array
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from phicap.utils.files import streamed_cache_key
from phicap.utils.kept import derived_key, kept_json
from phicap.utils.views import Mapped, Rows, View, all_rows

if TYPE_CHECKING:
    from pyarrow import Array, RecordBatch

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class CaptionedImage:
    name: str
    """The file name, with its folders where two images share one. It is unique in a set."""
    path: Path
    captions: tuple[str, ...]
    """The captions as they were written, because parsers and scorers do their own tokenizing."""
    coco_id: int | str | None = None
    imgid: int | None = None
    """The image's column in Karpathy's `vgg_feats.mat`."""
    listed_id: str | None = None
    """The id that a table gives beside the file name. A results file may go by it."""

    @property
    def image_id(self) -> int | str:
        return self.name if self.coco_id is None else self.coco_id


class CaptionTable:
    def __init__(
        self, batch: "RecordBatch", state: str | None = None, splits: Sequence[range] = ()
    ) -> None:
        """A stored table has its splits' rows, and a `state` that stands for all its files."""
        self.splits = splits
        self.batch = batch
        self.state = state
        self.names = batch["name"]
        self.paths = batch["path"]
        self.ids = batch["ids"]
        self.texts = batch["captions"].values
        self.first_texts: NDArray[np.int64] = batch["captions"].offsets.to_numpy()

    @classmethod
    def of(cls, images: Sequence[CaptionedImage]) -> Self:
        import pyarrow

        counts = np.fromiter((len(image.captions) for image in images), np.int64, len(images))
        texts = text_column(text for image in images for text in image.captions)
        columns = {
            "name": text_column(image.name for image in images),
            "path": text_column(os.fspath(image.path) for image in images),
            "ids": text_column(json.dumps([x.coco_id, x.imgid, x.listed_id]) for x in images),
            "captions": pyarrow.LargeListArray.from_arrays(np.append(0, counts.cumsum()), texts),
        }
        return cls(pyarrow.record_batch(columns))

    def captions(self, row: int) -> tuple[str, ...]:
        rows = range(self.first_texts[row], self.first_texts[row + 1])
        return tuple([text_at(self.texts, at) for at in rows])

    @cached_property
    def texts_key(self) -> str | None:
        """Stands for the captions alone, so what is made of them outlives a change of photos."""
        if self.state is None:
            return None
        _, offsets, content = self.texts.buffers()
        return hashlib.sha256(offsets).hexdigest() + hashlib.sha256(content).hexdigest()


class TableView(View[T]):
    def __init__(self, table: CaptionTable, rows: Rows) -> None:
        super().__init__(rows)
        self.table = table

    def with_rows(self, rows: Rows) -> Self:
        return type(self)(self.table, rows)

    @cached_property
    def key(self) -> str | None:
        """Stands for the content of these rows of a stored table, and is None for any other."""
        table = self._table_key()
        return table and derived_key(table, hashlib.sha256(self.rows.tobytes()).hexdigest())

    def _table_key(self) -> str | None:
        return self.table.state


class Texts(TableView[str]):
    """Shows captions, of which an image may have several."""

    def item(self, row: int) -> str:
        return text_at(self.table.texts, row)

    def _table_key(self) -> str | None:
        return self.table.texts_key


class Paths(TableView[Path]):
    def item(self, row: int) -> Path:
        return Path(text_at(self.table.paths, row))

    def by_split(
        self, of_split: Callable[["Paths"], NDArray[Any]], kind: np.dtype[Any]
    ) -> NDArray[Any]:
        """Returns a value for each path of a stored table, from those of its whole split.

        Every view of a split can then share one result in the cache.
        """
        values = np.zeros(len(self), kind)
        for split in self.table.splits:
            is_own = (self.rows >= split.start) & (self.rows < split.stop)
            if is_own.any():
                whole = self.with_rows(np.arange(split.start, split.stop, dtype=np.int32))
                values[is_own] = of_split(whole)[self.rows[is_own] - split.start]
        return values


class Images(TableView[CaptionedImage]):
    @classmethod
    def of(cls, images: Sequence[CaptionedImage]) -> "Images":
        return cls(CaptionTable.of(images), all_rows(len(images)))

    def item(self, row: int) -> CaptionedImage:
        table = self.table
        name = text_at(table.names, row)
        path = Path(text_at(table.paths, row))
        return CaptionedImage(name, path, table.captions(row), *json.loads(text_at(table.ids, row)))

    @property
    def names(self) -> Sequence[str]:
        return self._each(partial(text_at, self.table.names))

    @property
    def paths(self) -> Paths:
        return Paths(self.table, self.rows)

    @property
    def ids(self) -> Sequence[list[Any]]:
        """Returns each image's `coco_id`, `imgid` and `listed_id`."""
        return self._each(lambda row: json.loads(text_at(self.table.ids, row)))

    @property
    def references(self) -> Sequence[tuple[str, ...]]:
        """Returns each image's captions."""
        return self._each(self.table.captions)

    @property
    def caption_counts(self) -> NDArray[np.int64]:
        return self.table.first_texts[self.rows + 1] - self.table.first_texts[self.rows]

    @cached_property
    def texts(self) -> Texts:
        """Returns the captions of all these images, one after another."""
        counts = self.caption_counts
        shifts = self.table.first_texts[self.rows] - (counts.cumsum() - counts)
        rows = shifts.astype(np.int32).repeat(counts)
        rows += all_rows(len(rows))
        return Texts(self.table, rows)

    def owners(self) -> Rows:
        """Returns, for each of `texts`, the place of its image."""
        return all_rows(len(self)).repeat(self.caption_counts)

    def at_most(self, count: int) -> Self:
        """Returns images from all over these, because a file is often sorted by subject."""
        return self[:: max(1, len(self) // count)][:count]

    def without(self, paths: Set[Path]) -> Self:
        """Returns the images whose photo is none of `paths`."""
        if not paths:
            return self
        from pyarrow import compute

        is_named = compute.is_in(self.table.paths, text_column(map(os.fspath, paths)))
        return self.only(~is_named.to_numpy(zero_copy_only=False)[self.rows])

    def fingerprint(self) -> str:
        """Returns a digest of the names and captions. Moving the files does not change it."""
        both = zip(self.names, self.references, strict=True)
        return kept_json(derived_key("fingerprint", self.key), lambda: streamed_cache_key(both))

    def _each(self, of_row: Callable[[int], T]) -> Sequence[T]:
        return Mapped(lambda place: of_row(self.rows.item(place)), range(len(self)))


def key_of(items: Sequence[object]) -> str | None:
    """Returns the key of some rows of a stored table, or None for any other sequence."""
    return items.key if isinstance(items, TableView) else None


def paths_of(images: Sequence[CaptionedImage]) -> Sequence[Path]:
    return images.paths if isinstance(images, Images) else [image.path for image in images]


def references_of(images: Sequence[CaptionedImage]) -> Sequence[Sequence[str]]:
    return images.references if isinstance(images, Images) else [x.captions for x in images]


def text_column(texts: Iterable[str]) -> "Array":
    import pyarrow

    encoded = (text.encode(errors="surrogatepass") for text in texts)
    offsets = array("q", [0])
    content = bytearray()
    for text in encoded:  # Given them all, Arrow would first hold every text as an object.
        content += text
        offsets.append(len(content))
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(content)]
    return pyarrow.Array.from_buffers(pyarrow.large_binary(), len(offsets) - 1, buffers)


def text_at(column: "Array", row: int) -> str:
    content: bytes = column[row].as_py()
    return content.decode(errors="surrogatepass")
