"""A photo inside a shard has the path `SHARD/NAME`, as if the shard were a folder."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from phicap.data.shards.index import ShardIndex, index_of
from phicap.data.shards.members import DamagedShard, Member

SHARD_END = re.compile(r"\.(?:tar|parquet)(?=[/\\])", re.IGNORECASE)
PHOTO_COLUMNS = ("image", "jpg")  # Hugging Face's name, and img2dataset's.
INDEXES_KEPT_OPEN = 4096
File = str | os.PathLike[str]


class Inside(NamedTuple):
    shard: ShardIndex
    member: Member

    def read(self) -> bytes:
        return self.shard.read(self.member)


def shard_of(path: File) -> str | None:
    """Returns the shard through which a path leads, or None if it is a plain file's path."""
    text = os.fspath(path)
    candidates = (text[: end.end()] for end in SHARD_END.finditer(text))
    return next(filter(os.path.isfile, candidates), None)


def inside_shard(path: File) -> Inside | None:
    """Returns where the photo at `path` lies, or None if no readable shard has such a photo."""
    shard = shard_of(path)
    if shard is None:
        return None
    status = os.stat(shard)
    index = _index_if_whole(shard, (status.st_ino, status.st_size, status.st_ctime_ns))
    if index is None:
        return None
    member = index.photo(os.fspath(path)[len(shard) + 1 :].replace(os.sep, "/"))
    return member and Inside(index, member)


@lru_cache(INDEXES_KEPT_OPEN)
def _index_if_whole(shard: str, version: object) -> ShardIndex | None:
    """Opens each `version` of a shard once, and not for each of its photos."""
    try:
        return index_of(Path(shard).absolute())
    except DamagedShard:
        return None


def photo_exists(path: File) -> bool:
    """Says whether a path leads to a file, or to a photo inside a shard."""
    return os.path.isfile(path) or inside_shard(path) is not None


def photos_of(shard: Path) -> list[Path]:
    """Returns the paths of a shard's photos. Of several columns of bytes, one is taken."""
    photos = [member for member in index_of(shard).members() if member.digest]
    usual = (photo.column for photo in photos if photo.column.lower() in PHOTO_COLUMNS)
    column = next(usual, photos[0].column if photos else "")
    return [shard / photo.name for photo in photos if photo.column == column]


def allow_any_order(paths: Iterable[Path]) -> None:
    """Makes these photos quick to read in a random order, as training on pixels does."""
    for shard in filter(None, dict.fromkeys(map(shard_of, paths))):
        index_of(Path(shard)).allow_any_order()
