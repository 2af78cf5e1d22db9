"""Reading users' files, writing ours atomically, and where caches live."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from phicap.errors import PhicapError, first_line
from phicap.utils.limits import MAX_FILE_BYTES, require_size

T = TypeVar("T")
BUNDLED = Path(__file__).parents[1] / "bundled"
SCRATCH = ".{}.tmp"


def cache_root() -> Path:
    return Path(os.environ.get("PHICAP_CACHE") or user_cache_path("phicap")).expanduser().absolute()


def cache_folder(kind: str) -> Path:
    folder = cache_root() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_key(*parts: object) -> str:
    """A name for a cache entry, made from all that decides its content."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_status(path: Path) -> bytes:
    """Copying and unpacking can set the time of a file's change, but not that of its inode's."""
    of = path.stat()
    described = ascii(
        (os.path.abspath(path), of.st_size, of.st_mtime_ns, of.st_ctime_ns, of.st_ino)
    )
    return hashlib.blake2b(described.encode(), digest_size=16).digest()


def read_text(path: Path, limit: int = MAX_FILE_BYTES, encoding: str | None = None) -> str:
    try:
        require_size(path.stat().st_size, limit, path)
        return path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise PhicapError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line, name = before.count(b"\n") + 1, encoding or "UTF-8"
        raise PhicapError(f"{path}, line {line}: not {name} text. Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(
    text: str, path: Path, line: int = 1, hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """`text` starts at that `line` of the file. `hook` sees each object as it is read."""

    def whole(pairs: list[tuple[str, Any]]) -> Any:
        if len(fields := dict(pairs)) < len(pairs):
            for key in (key for key, value in pairs if value != fields[key]):
                raise PhicapError(
                    f"{path}: the key {key!r} comes twice in one object, and one value would be "
                    "lost. Keep one, or put both in a list."
                )
        return hook(fields) if hook else fields

    try:
        return json.loads(text, object_pairs_hook=whole)
    except json.JSONDecodeError as error:
        place = f"{path}, line {line - 1 + error.lineno}, column {error.colno}"
        raise PhicapError(f"{place}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise PhicapError(f"{path} is not usable JSON: {first_line(error)}.") from error


def read_cached(path: Path, parse: Callable[[Any], T]) -> T:
    """A JSON file of the cache. `parse` raises where it is not as it was written."""
    try:
        return parse(read_json(path))
    except (PhicapError, TypeError, ValueError, LookupError) as error:
        raise PhicapError(
            f"{path} is damaged. It is only a cache: delete it, to have it made again."
        ) from error


def write_once(path: Path, make: Callable[[], object]) -> None:
    """A JSON file of the cache, which only one of the jobs that start together makes."""
    if not path.exists():
        with job_lock(path.with_suffix(".lock")):
            if not path.exists():
                write_json(path, make(), indent=None)


def job_lock(path: Path) -> FileLock:
    """The system frees it when its job is killed. A lock that is a mere file would stay."""
    return FileLock(path, fallback_to_soft=False)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the error of a full disk, which comes without a name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block succeeds."""
    scratch = path.with_name(SCRATCH.format(uuid.uuid4().hex))
    try:
        with writing(path):
            yield scratch
            scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def making_folder(path: Path) -> Iterator[Path]:
    """Likewise for a folder. If another job makes it meanwhile, that one stays."""
    (scratch := path.with_name(SCRATCH.format(uuid.uuid4().hex))).mkdir()
    try:
        yield scratch
        try:
            scratch.replace(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # A network disk says only now that it is full.


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    # ASCII escapes: pycocotools opens results files in the locale's encoding.
    write_bytes(path, (json.dumps(value, indent=indent) + "\n").encode())


def explained(error: BaseException) -> str | None:
    """The message for a failure that a user can mend. Any other is a fault of the code."""
    if isinstance(error, PhicapError):
        return str(error)
    if isinstance(error, OSError):  # A full disk, or a folder that cannot be written.
        message = f"{error.filename or 'Cannot write'}: {error.strerror or error}."
        is_cached = Path(str(error.filename)).is_relative_to(cache_root())
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and is_cached:
            message += (
                " The cache's disk is full. Make room, or set PHICAP_CACHE to another folder."
            )
        return message
    return "There is not enough memory for this input." if isinstance(error, MemoryError) else None
