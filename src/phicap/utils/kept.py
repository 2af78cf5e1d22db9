"""What is computed once for a large data set, and then shared by all ranks and jobs.

Tables and arrays are memory-mapped, so they count against no process's own memory. A result whose
key is None belongs to a small data set, and is simply computed.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from phicap.utils import ranks
from phicap.utils.files import cache_folder, cache_key, damaged_cache, make_once, synced, write_json

if TYPE_CHECKING:
    from pyarrow import RecordBatch

T = TypeVar("T")
KIND = "tables"


def derived_key(*parts: object) -> str | None:
    """Returns a key made of all that decides a result, or None if one of the parts is None."""
    return None if any(part is None for part in parts) else cache_key(*parts)


@cache
def source_digest(*packages: str) -> str:
    """Returns a digest of the code of some of phicap's packages, so that an edit is seen."""
    folders = (Path(__file__).parents[1] / package for package in packages)
    files = (file for folder in folders for file in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def kept_table(key: str | None, make: Callable[[], "RecordBatch"]) -> "RecordBatch":
    if key is None:
        return make()
    return read_table(_kept(f"{key}.arrow", lambda path: write_table(path, make())))


def kept_array(key: str | None, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    if key is None:
        return make()

    def write(path: Path) -> None:
        array = make()
        with synced(path) as file:
            np.save(file, array)

    path = _kept(f"{key}.npy", write)
    with _reading(path):
        return np.asarray(np.load(path, mmap_mode="r"))


def kept_json(key: str | None, make: Callable[[], T]) -> T:
    if key is None:
        return make()
    path = _kept(f"{key}.json", lambda path: write_json(path, make(), indent=None))
    with _reading(path):
        value: T = json.loads(path.read_bytes())
    return value


def kept_file(name: str, write: Callable[[IO[bytes]], object]) -> Path:
    """Returns a file of the cache, which `write` fills if it is not there yet."""

    def write_file(path: Path) -> None:
        with synced(path) as file:
            write(file)

    return _kept(name, write_file)


def _kept(name: str, write: Callable[[Path], None]) -> Path:
    """Of all the ranks and jobs that ask for a file together, only one calls `write`."""
    path = cache_folder(KIND) / name
    ranks.on_first(lambda: make_once(path, lambda: write(path)))
    return path


def write_table(path: Path, table: "RecordBatch") -> None:
    from pyarrow import ipc

    with synced(path) as file, ipc.new_file(file, table.schema) as writer:
        writer.write_batch(table)


def read_table(path: Path) -> "RecordBatch":
    import pyarrow

    with _reading(path), pyarrow.memory_map(os.fspath(path)) as file:
        return pyarrow.ipc.open_file(file).get_batch(0)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    ranks.require_shared(path)
    try:
        yield
    except (ValueError, EOFError) as error:
        raise damaged_cache(path) from error
