"""Karpathy's `vgg_feats.mat`: `feats` (4096, N), whose column for an image is its `imgid`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionSet
from phicap.data.formats import read_listing
from phicap.data.readers.columns import ColumnNames
from phicap.errors import PhicapError, first_line
from phicap.inputs.feature_files.base import FeatureFile, require_table
from phicap.utils.limits import MAX_FEATURE_BYTES, require_size
from phicap.utils.row_store import Table

INDEX = "dataset.json"  # Karpathy's archives have this split file beside the features.
VARIABLE = "feats"


class MatFile(FeatureFile):
    is_foreign = True  # They are Caffe's VGG-16 weights, not torchvision's.

    def __init__(self, path: Path, captions: CaptionSet) -> None:
        self.matrix = _read_matrix(path)
        require_table(self.matrix, f"{path}: `{VARIABLE}`")
        self.width = self.matrix.shape[1]
        index = path.with_name(INDEX)
        if index.is_file() and not (captions.source.is_file() and index.samefile(captions.source)):
            listing = read_listing(index, ColumnNames())
            imgids = {image.name: image.imgid for image in listing.images}
        else:
            imgids = {image.name: image.imgid for image in captions.images}
        columns = {name: imgid for name, imgid in imgids.items() if imgid is not None}
        if not columns:
            raise PhicapError(
                f"{path} has no names: an image's column is its imgid in Karpathy's split file.\n"
                f"Read the captions from that file, or put it beside the features as {INDEX}."
            )
        last = max(columns, key=lambda name: columns[name])
        if last and columns[last] >= len(self.matrix):
            raise PhicapError(
                f"{path} has {len(self.matrix):,} columns of {self.width:,} numbers, but {last} "
                f"has the imgid {columns[last]:,}. It may be another data set's."
            )
        self._columns = list(columns.values())
        super().__init__(path, captions, list(columns))

    def read(self, places: list[int]) -> Table:
        return super().read([self._columns[place] for place in places])


def _read_matrix(path: Path) -> NDArray[Any]:
    """Returns the file's features with a row for each image, as (N, D).

    MATLAB's format 7.3, for files past 2 GB, is HDF5, and has the axes swapped already.
    """
    import h5py
    from scipy import io

    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                require_size(file[VARIABLE].nbytes, MAX_FEATURE_BYTES, f"Unpacked, {path}")
                return np.asarray(file[VARIABLE])
        with path.open("rb") as stream:
            return np.asarray(io.loadmat(stream, variable_names=[VARIABLE])[VARIABLE]).T
    except KeyError as error:
        raise PhicapError(f"{path} holds no `{VARIABLE}`, as Karpathy's features do.") from error
    except (PhicapError, MemoryError):
        raise
    except Exception as error:  # Each of MATLAB's formats has errors of its own.
        cause = getattr(error, "strerror", None) or first_line(error)
        raise PhicapError(f"Cannot read data.features={path}: {cause}.") from error
