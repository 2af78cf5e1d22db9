"""One `.npz`, with file `names` (N) and their `features` (N, D)."""

import os
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionSet
from phicap.errors import PhicapError, first_line, some
from phicap.inputs.feature_files.base import FeatureFile, require_table
from phicap.utils.limits import MAX_FEATURE_BYTES, require_size

FIX = "Write it with numpy.savez(FILE, names=LIST_OF_STRINGS, features=ARRAY)."


class NpzFile(FeatureFile):
    def __init__(self, path: Path, captions: CaptionSet) -> None:
        stored, self.matrix = _read_arrays(path)
        require_table(self.matrix, f"{path}: `features`")
        if stored.shape != self.matrix.shape[:1] or stored.dtype.kind not in "US":
            raise PhicapError(
                f"{path}: `names` must be {len(self.matrix):,} strings, one for each row of "
                f"`features`, but it is {stored.dtype} of shape {stored.shape}."
            )
        names = list(map(os.fsdecode, stored.tolist()))
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise PhicapError(f"{path} has two rows for {some(repeated)}. Keep one.")
        self.width = self.matrix.shape[1]
        super().__init__(path, captions, names)


def _read_arrays(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the file's arrays `names` and `features`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if not {"names", "features"} <= set(arrays.files):
                raise PhicapError(f"{path} holds the arrays {some(arrays.files, 5)}. {FIX}")
            members = arrays.zip.infolist() if arrays.zip else []
            unpacked_bytes = sum(member.file_size for member in members)
            require_size(unpacked_bytes, MAX_FEATURE_BYTES, f"Unpacked, {path}")
            return arrays["names"], arrays["features"]
    except OSError as error:
        raise PhicapError(f"Cannot read data.features={path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PhicapError(f"{path} is no usable .npz: {first_line(error)}.\n{FIX}") from error
