"""A folder with one `.npy` an image: `dog.npy`, `dog.jpg.npy`, or its COCO id."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionSet
from phicap.data.folders import files_in
from phicap.errors import PhicapError, first_line
from phicap.inputs.feature_files.base import FeatureFile
from phicap.utils.limits import MAX_FEATURE_BYTES, require_size
from phicap.utils.progress import in_batches
from phicap.utils.row_store import Table

SUFFIX = ".npy"
FILES_FOR_WIDTH = 9


class NpyFolder(FeatureFile):
    def __init__(self, path: Path, captions: CaptionSet) -> None:
        self._files = [file for file in files_in(path) if file.lower().endswith(SUFFIX)]
        if not self._files:
            raise PhicapError(f"data.features={path} holds no {SUFFIX} files.")
        super().__init__(path, captions, [file[: -len(SUFFIX)] for file in self._files])
        # The commonest width of a few files counts, so that an error names the odd file.
        matched = [places[0] for places in self._places.values() if places]
        sample = matched[:FILES_FOR_WIDTH] or [0]
        widths = Counter(len(self._vector(place)) for place in sample)
        self.width = widths.most_common(1)[0][0]

    def read(self, places: list[int]) -> Table:
        require_size(4 * len(places) * self.width, MAX_FEATURE_BYTES, self.path)
        matrix = np.empty((len(places), self.width), np.float32)
        for rows in in_batches(range(len(places)), 1000, "reading features", "files"):
            for row in rows:
                vector = self._vector(places[row])
                if len(vector) != self.width:
                    raise PhicapError(
                        f"{self.path / self._files[places[row]]} is {len(vector):,} wide, but the "
                        f"others are {self.width:,}."
                    )
                with np.errstate(over="ignore"):
                    matrix[row] = vector
        return matrix, np.arange(len(places))

    def _vector(self, place: int) -> NDArray[Any]:
        """Returns the features in one file, which must hold a single vector."""
        path = self.path / self._files[place]
        try:
            # The file is mapped, so that one of another shape is refused before it is read.
            array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise PhicapError(f"{path} is no usable .npy: {first_line(error)}.") from error
        if array.squeeze().ndim != 1 or array.dtype.kind not in "fiu":
            raise PhicapError(
                f"{path} must be one vector of numbers, but it is {array.dtype} of shape "
                f"{array.shape}. Pool a feature map first."
            )
        return array.reshape(-1)
