"""What all forms of users' features share: finding an image's row, and checking it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.names import match_names
from phicap.data.table import key_of
from phicap.errors import PhicapError, some
from phicap.utils.kept import derived_key, kept_array
from phicap.utils.row_store import Table

ROWS_PER_PASS = 1024


class FeatureFile:
    """A user's features, with a name for each row. A place is an index into those names."""

    is_foreign: ClassVar[bool] = False
    """Whether the features are known to come from weights that phicap does not have."""
    matrix: NDArray[Any]
    width: int

    def __init__(
        self, path: Path, captions: CaptionSet, names: Sequence[str], key: str | None = None
    ) -> None:
        """With a `key` for the file and the captions, the images' rows are kept in the cache."""
        self.path = path
        self.key = key
        self._images = captions.images
        self._names = names

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Matches each image to the file's names, by its file name or else its COCO id.

        All splits are matched at once, so that no image takes the row of its namesake.
        """
        names = list(self._names)
        wanted = list(self._images.names)
        matches = match_names(wanted, names)
        if not all(matches):
            place_of = {name: place for place, name in enumerate(names)}
            for at, (coco_id, _, _) in enumerate(self._images.ids):
                if not matches[at] and coco_id is not None and str(coco_id) in place_of:
                    matches[at] = [place_of[str(coco_id)]]
        return dict(zip(wanted, matches, strict=True))

    def read(self, places: list[int]) -> Table:
        """Returns a matrix of features, and the number of each place's row in it."""
        return self.matrix, np.array(places, np.intp)

    def table(self, images: Sequence[CaptionedImage]) -> Table:
        """Returns a matrix and each image's row in it. Each image must have one finite row."""
        key = derived_key("feature rows", self.key, key_of(images))
        if key is None:
            return self._checked_table(images)
        return self.matrix, kept_array(key, lambda: self._checked_table(images)[1])

    def _checked_table(self, images: Sequence[CaptionedImage]) -> Table:
        names = [image.name for image in images]
        missing = [name for name in names if not self._places[name]]
        if missing:
            raise PhicapError(
                f"{self.path} has no features for {len(missing):,} of {len(names):,} images: "
                f"{some(missing)}. Its names look like: {some(self._names, 1)}."
            )
        unclear = next((name for name in names if len(self._places[name]) > 1), None)
        if unclear:
            rivals = some([self._names[place] for place in self._places[unclear]])
            raise PhicapError(f"{self.path} has two rows for {unclear}: {rivals}. Keep one.")
        matrix, rows = self.read([self._places[name][0] for name in names])
        with np.errstate(over="ignore"):
            parts = np.array_split(rows, 1 + len(rows) // ROWS_PER_PASS)
            finite = [np.isfinite(matrix[part].astype(np.float32)).all(axis=1) for part in parts]
        broken = [names[at] for at in np.flatnonzero(~np.concatenate(finite))]
        if broken:
            raise PhicapError(f"{self.path} has NaN or infinite features for {some(broken)}.")
        return matrix, rows


def require_table(matrix: NDArray[Any], what: str) -> None:
    """Refuses an array that is not a table of numbers with at least one row and column."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or 0 in matrix.shape:
        raise PhicapError(
            f"{what} must be a table of numbers with one row an image, but it is {matrix.dtype} "
            f"of shape {matrix.shape}."
        )
