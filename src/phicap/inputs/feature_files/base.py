"""What all forms of users' features share: finding an image's row, and checking it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.names import match_names
from phicap.errors import PhicapError, some
from phicap.utils.row_store import Table

ROWS_PER_PASS = 1024


class FeatureFile:
    is_foreign: ClassVar[bool] = False
    """Whether they are known to come from weights that phicap does not have."""
    matrix: NDArray[Any]
    width: int

    def __init__(self, path: Path, captions: CaptionSet, names: Sequence[str]) -> None:
        """All splits are matched at once, so that no image takes the row of its namesake."""
        self.path, self._example = path, some(list(names), 1)
        images = captions.images
        found = match_names([image.name for image in images], names)
        if left := [at for at, x in enumerate(found) if not x and images[at].coco_id is not None]:
            places = {name: place for place, name in enumerate(names)}
            for at in left:
                key = str(images[at].coco_id)
                found[at] = [places[key]] if key in places else []
        self._places = {image.name: x for image, x in zip(images, found, strict=True)}
        self._names = names

    def read(self, places: list[int]) -> Table:
        return self.matrix, np.array(places, np.intp)

    def table(self, images: Sequence[CaptionedImage]) -> Table:
        names = [image.name for image in images]
        if missing := [name for name in names if not self._places[name]]:
            raise PhicapError(
                f"{self.path} has no features for {len(missing):,} of {len(names):,} images: "
                f"{some(missing)}. Its names look like: {self._example}."
            )
        if unclear := next((name for name in names if self._places[name][1:]), None):
            rivals = some([self._names[place] for place in self._places[unclear]])
            raise PhicapError(f"{self.path} has two rows for {unclear}: {rivals}. Keep one.")
        matrix, rows = self.read([self._places[name][0] for name in names])
        with np.errstate(over="ignore"):
            parts = np.array_split(rows, 1 + len(rows) // ROWS_PER_PASS)
            finite = [np.isfinite(matrix[part].astype(np.float32)).all(axis=1) for part in parts]
        if broken := [names[at] for at in np.flatnonzero(~np.concatenate(finite))]:
            raise PhicapError(f"{self.path} has NaN or infinite features for {some(broken)}.")
        return matrix, rows


def require_table(matrix: NDArray[Any], what: str) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or 0 in matrix.shape:
        raise PhicapError(
            f"{what} must be a table of numbers with one row an image, but it is {matrix.dtype} "
            f"of shape {matrix.shape}."
        )
