"""One `.npz`, with file `names` (N) and their `features` (N, D)."""

import os
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from phicap.data.captions import CaptionSet
from phicap.errors import PhicapError, first_line, some
from phicap.inputs.feature_files.base import FeatureFile, require_table
from phicap.utils.files import file_status
from phicap.utils.kept import derived_key, kept_file, kept_json, source_digest
from phicap.utils.limits import MAX_FEATURE_BYTES, require_size
from phicap.utils.views import Mapped

FIX = "Write it with numpy.savez(FILE, names=LIST_OF_STRINGS, features=ARRAY)."


class NpzFile(FeatureFile):
    def __init__(self, path: Path, captions: CaptionSet) -> None:
        key = _key(path, captions)
        stored, self.matrix = _read_arrays(path, is_mapped=key is not None)
        require_table(self.matrix, f"{path}: `features`")
        if stored.shape != self.matrix.shape[:1] or stored.dtype.kind not in "US":
            raise PhicapError(
                f"{path}: `names` must be {len(self.matrix):,} strings, one for each row of "
                f"`features`, but it is {stored.dtype} of shape {stored.shape}."
            )
        names = Mapped(lambda row: os.fsdecode(stored.item(row)), range(len(stored)))
        repeated = kept_json(derived_key("repeated names", key), lambda: _repeated(names))
        if repeated:
            raise PhicapError(f"{path} has two rows for {some(repeated)}. Keep one.")
        self.width = self.matrix.shape[1]
        super().__init__(path, captions, names, key)


def _key(path: Path, captions: CaptionSet) -> str | None:
    status = file_status(path.resolve()).hex() if path.is_file() else None
    return derived_key(status, captions.images.key, source_digest("inputs/feature_files"))


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _read_arrays(path: Path, is_mapped: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the file's arrays `names` and `features`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if not {"names", "features"} <= set(arrays.files):
                raise PhicapError(f"{path} holds the arrays {some(arrays.files, 5)}. {FIX}")
            members = arrays.zip.infolist() if arrays.zip else []
            unpacked_bytes = sum(member.file_size for member in members)
            require_size(unpacked_bytes, MAX_FEATURE_BYTES, f"Unpacked, {path}")
            if is_mapped and arrays.zip:
                return _mapped(path, arrays.zip, "names"), _mapped(path, arrays.zip, "features")
            return arrays["names"], arrays["features"]
    except OSError as error:
        if error.filename not in (None, str(path)):  # The cache's disk may be full.
            raise
        raise PhicapError(f"Cannot read data.features={path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PhicapError(f"{path} is no usable .npz: {first_line(error)}.\n{FIX}") from error


def _mapped(path: Path, archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Unpacks one of the file's arrays into the cache, since a zip file cannot be memory-mapped."""

    def unpack(file: IO[bytes]) -> None:
        with archive.open(f"{name}.npy") as member:
            shutil.copyfileobj(member, file)

    kept = kept_file(f"{file_status(path.resolve()).hex()}-{name}.npy", unpack)
    return np.asarray(np.load(kept, mmap_mode="r"))
