"""Replacing only the files that phicap wrote itself, where their content cannot show that.

The cache remembers each such file by its path and content. One that the user has changed since is
theirs again.
"""

from pathlib import Path

from phicap.errors import PhicapError
from phicap.utils.files import cache_folder, cache_key, require_writable_folder, sha256_of


def require_replaceable(path: Path, flag: str) -> None:
    """Refuses a path that cannot be written, or at which a file of the user's lies."""
    if path.is_dir():
        raise PhicapError(f"{flag} takes the name of a file here, but {path} is a folder.")
    require_writable_folder(path)
    if path.exists() and not (path.is_file() and _mark(path).exists()):
        raise PhicapError(
            f"{path} is there already, and is not as phicap wrote it. "
            f"Give {flag} another name, or delete that file."
        )


def remember_as_own(path: Path) -> None:
    _mark(path).touch()


def _mark(path: Path) -> Path:
    return cache_folder("written") / cache_key(str(path.resolve()), sha256_of(path))
