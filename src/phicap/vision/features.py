"""The features of a list of images, from the cache or from a user's file."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phicap.errors import PhicapError, first_line, some
from phicap.vision.identity import EncoderIdentity
from phicap.vision.rows import Rows

ROWS_PER_PASS = 1024


class Features(Rows):
    """One vector for each whole image."""

    def __getitem__(self, images: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.asarray(self.read(images), np.float32))

    def mean_and_std(self) -> tuple[Tensor, Tensor]:
        total, squares = torch.zeros(2, self.matrix.shape[1], dtype=torch.float64)
        for start in range(0, len(self), ROWS_PER_PASS):
            block = self[range(len(self))[start : start + ROWS_PER_PASS]].double()
            total += block.sum(0)
            squares += block.square().sum(0)
        mean = total / len(self)
        return mean.float(), (squares / len(self) - mean.square()).clamp(min=0).sqrt().float()


class FeatureFile:
    """A user's `.npz`, with file `names` (N) and their `features` (N, D)."""

    def __init__(self, path: Path, encoder: EncoderIdentity) -> None:
        self.path = path
        names, self.matrix = _read_arrays(path)
        if self.matrix.ndim != 2 or self.matrix.dtype.kind not in "fiu":
            raise PhicapError(
                f"{path}: `features` must be a table of numbers with one row an image, but it "
                f"is {self.matrix.dtype} of shape {self.matrix.shape}."
            )
        if names.shape != self.matrix.shape[:1] or names.dtype.kind not in "US":
            raise PhicapError(
                f"{path}: `names` must be {len(self.matrix):,} strings, one for each row of "
                f"`features`, but it is {names.dtype} of shape {names.shape}."
            )
        if self.matrix.shape[1] != encoder.width:
            raise PhicapError(
                f"{path}: its features are {self.matrix.shape[1]:,} wide, but {encoder.name} "
                f"makes {encoder.width:,}. Set encoder= to the one that made them."
            )
        self.rows: dict[str, int] = {}
        for row, full_name in enumerate(names.tolist()):
            name = _file_name(full_name.decode() if isinstance(full_name, bytes) else full_name)
            if self.rows.setdefault(name, row) != row:
                raise PhicapError(f"{path} has two rows for {name}. Keep one.")
        self.finite = np.isfinite(self.matrix).all(axis=1)

    def features(self, names: Sequence[str]) -> Features:
        names = [_file_name(name) for name in names]
        if missing := [name for name in names if name not in self.rows]:
            raise PhicapError(
                f"{self.path} has no features for {len(missing):,} of {len(names):,} images: "
                f"{some(missing)}. Its names look like: {some(list(self.rows), 1)}."
            )
        if broken := [name for name in names if not self.finite[self.rows[name]]]:
            raise PhicapError(f"{self.path} has NaN or infinite features for {some(broken)}.")
        return Features(self.matrix, np.array([self.rows[name] for name in names], np.intp))


def _file_name(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).name


def _read_arrays(path: Path) -> tuple[NDArray[np.str_], NDArray[np.floating]]:
    fix = "Write it with numpy.savez(FILE, names=LIST_OF_STRINGS, features=ARRAY)."
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if not {"names", "features"} <= set(arrays.files):
                raise PhicapError(f"{path} holds the arrays {arrays.files}. {fix}")
            return arrays["names"], arrays["features"]
    except OSError as error:
        raise PhicapError(f"Cannot read data.features={path}: {error.strerror}.") from error
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise PhicapError(f"{path} is no usable .npz: {first_line(error)}.\n{fix}") from error
