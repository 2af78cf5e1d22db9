"""Writing a folder that the user has named, so that a job that is killed can be run again."""

import mimetypes
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from phicap.errors import PhicapError
from phicap.utils.files import SCRATCH, read_json, write_json

UNFINISHED = SCRATCH.format("phicap")
"""The hidden folder in which the files are made."""
MOVING = ".moving.json"
"""The list, in the hidden folder, of the entries that are being moved out of it."""
MODEL_SUFFIXES = ".7z .ckpt .gguf .gz .onnx .pkl .pt .pth .safetensors .tflite .tgz .xz".split()


def require_folder_name(path: Path, written: str) -> None:
    """Refuses a name such as `model.onnx`, which promises a file that phicap does not write."""
    suffix = path.suffix.lower()
    is_known_type = suffix[1:].isalpha() and suffix in mimetypes.types_map
    names_a_file = suffix in MODEL_SUFFIXES or is_known_type
    if names_a_file and not path.is_dir():
        raise PhicapError(
            f"phicap cannot write a {suffix} file such as {path}. It writes {written}."
        )


def users_entries(folder: Path) -> list[str]:
    """Returns the names in `folder`, apart from those that a killed `filling` has left there."""
    ours = {UNFINISHED, *_half_moved(folder)}
    return sorted(path.name for path in folder.glob("*") if path.name not in ours)


@contextmanager
def filling(folder: Path, last: str) -> Iterator[Path]:
    """Yields a scratch folder, whose entries move into `folder` if the block succeeds.

    `folder` itself is never replaced, since it may be a link, a mount or the working folder. The
    entry called `last` moves after all others, so its presence shows that the folder is whole.
    """
    folder = folder.resolve()
    scratch = folder / UNFINISHED
    is_new = not folder.exists()
    _discard(folder)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        names = sorted((path.name for path in scratch.iterdir()), key=lambda name: name == last)
        taken = sorted(set(names) & set(users_entries(folder)))
        if taken:
            raise PhicapError(f"{folder / taken[0]} is there already. Choose another folder.")
        write_json(scratch / MOVING, names)
        for name in names:
            (scratch / name).rename(folder / name)
    finally:
        _discard(folder)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # It succeeds only if nothing was moved in.


def _half_moved(folder: Path) -> list[str]:
    """Returns the names that `filling` had moved into `folder`, if it stopped before the last."""
    scratch = folder / UNFINISHED
    names = read_json(scratch / MOVING) if (scratch / MOVING).exists() else []
    present = [path.name for path in folder.glob("*")]
    moved = [name for name in present if name in names and not (scratch / name).exists()]
    return moved if len(moved) < len(names) else []


def _discard(folder: Path) -> None:
    """Removes the scratch folder, with any entries that an unfinished move took out of it."""
    for name in _half_moved(folder):
        (folder / name).rename(folder / UNFINISHED / name)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
