"""Reading users' files, writing ours atomically, and where caches live."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from phicap.errors import PhicapError, first_line
from phicap.utils.limits import MAX_FILE_BYTES, require_size

T = TypeVar("T")
BUNDLED = Path(__file__).parents[1] / "bundled"
SCRATCH = ".{}.tmp"
ITEMS_PER_BLOCK = 4096


def cache_root() -> Path:
    return Path(os.environ.get("PHICAP_CACHE") or user_cache_path("phicap")).expanduser().absolute()


def cache_folder(kind: str) -> Path:
    """Returns the cache's folder for one kind of entry, and makes it if need be."""
    folder = cache_root() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_key(*parts: object) -> str:
    """Returns a name for a cache entry, made from all that decides its content."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def streamed_cache_key(items: Iterable[object]) -> str:
    """Returns `cache_key(list(items))`, without holding all the items."""
    digest = hashlib.sha256(b"[[")
    remaining = iter(items)
    separator = ""
    while block := list(islice(remaining, ITEMS_PER_BLOCK)):
        digest.update((separator + json.dumps(block, sort_keys=True)[1:-1]).encode())
        separator = ", "
    digest.update(b"]]")
    return digest.hexdigest()[:24]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_status(path: Path) -> bytes:
    """Returns a digest of a file's path and status, which changes when the file does.

    It includes the time at which the inode changed. Copying and unpacking cannot set that time, as
    they can the time of modification.
    """
    status = path.stat()
    described = ascii(
        (
            os.path.abspath(path),
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
            status.st_ino,
        )
    )
    return hashlib.blake2b(described.encode(), digest_size=16).digest()


def read_text(path: Path, limit: int = MAX_FILE_BYTES, encoding: str | None = None) -> str:
    """Returns a file's text without a byte order mark, or raises an error for the user."""
    try:
        require_size(path.stat().st_size, limit, path)
        return path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise PhicapError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line = before.count(b"\n") + 1
        name = encoding or "UTF-8"
        raise PhicapError(f"{path}, line {line}: not {name} text. Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(
    text: str, path: Path, line: int = 1, hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parses JSON from `path`, and refuses a key that has two values in one object.

    `text` starts at that `line` of the file. If there is a `hook`, each object is replaced by what
    it returns for that object.
    """

    def to_object(pairs: list[tuple[str, Any]]) -> Any:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            _require_no_lost_value(pairs, fields, path)
        return hook(fields) if hook else fields

    try:
        return json.loads(text, object_pairs_hook=to_object)
    except json.JSONDecodeError as error:
        place = f"{path}, line {line - 1 + error.lineno}, column {error.colno}"
        raise PhicapError(f"{place}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise PhicapError(f"{path} is not usable JSON: {first_line(error)}.") from error


def _require_no_lost_value(
    pairs: list[tuple[str, Any]], fields: dict[str, Any], path: Path
) -> None:
    """Refuses a JSON object if `fields`, the dict of its `pairs`, lacks one of their values."""
    for key, value in pairs:
        if value is not fields[key] and value != fields[key]:  # NaN is not equal to itself.
            raise PhicapError(
                f"{path}: the key {key!r} comes twice in one object, and one value would be "
                "lost. Keep one, or put both in a list."
            )


def read_cached(path: Path, parse: Callable[[Any], T]) -> T:
    """Returns what `parse` makes of a JSON file of the cache.

    `parse` should raise if the content is not as it was written. The user is then told to delete
    the file.
    """
    try:
        return parse(read_json(path))
    except (PhicapError, TypeError, ValueError, LookupError) as error:
        raise damaged_cache(path) from error


def damaged_cache(path: Path) -> PhicapError:
    return PhicapError(f"{path} is damaged. It is only a cache: delete it, to have it made again.")


def write_once(path: Path, make: Callable[[], object]) -> None:
    """Writes the result of `make` to a JSON file of the cache, unless the file is there."""
    make_once(path, lambda: write_json(path, make(), indent=None))


def make_once(path: Path, write: Callable[[], object]) -> None:
    """Calls `write` to make a file of the cache, unless the file is there.

    Of several jobs that start together, only one calls it.
    """
    if not path.exists():
        with job_lock(path.with_suffix(".lock")):
            if not path.exists():
                write()


def job_lock(path: Path) -> FileLock:
    """Returns a lock that the system frees when its job is killed.

    It never falls back to a lock that is a mere file, which would stay.
    """
    return FileLock(path, fallback_to_soft=False)


def require_writable_folder(path: Path) -> None:
    """Refuses a file's path unless its folder is there and can be written."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise PhicapError(f"Cannot write {path}: {path.parent} is no folder that can be written.")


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
    """Yields a scratch folder that becomes `path` only if the block succeeds.

    If another job makes `path` meanwhile, that job's folder stays.
    """
    scratch = path.with_name(SCRATCH.format(uuid.uuid4().hex))
    scratch.mkdir()
    try:
        yield scratch
        try:
            scratch.replace(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def synced(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that becomes `path` once all of it is on the disk."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())  # A network disk may report that it is full only at this call.


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file atomically, and waits until its content is on the disk."""
    with synced(path) as file:
        file.write(content)


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    # The text keeps its ASCII escapes, as pycocotools opens results files in the locale's encoding.
    write_bytes(path, (json.dumps(value, indent=indent) + "\n").encode())


def explained(error: BaseException) -> str | None:
    """Returns the message for a failure that a user can mend, or None for a fault of the code."""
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
