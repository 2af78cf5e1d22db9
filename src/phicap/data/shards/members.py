"""What a shard's index says of each file or photo inside the shard."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from phicap.errors import PhicapError
from phicap.utils.row_store import KEY_BYTES


class DamagedShard(PhicapError):
    def __init__(self, shard: Path, cause: str) -> None:
        super().__init__(shard, cause)
        self.shard = shard
        self.cause = cause.rstrip(".")

    def __str__(self) -> str:
        kind = "a tar file" if self.shard.suffix.lower() == ".tar" else "Parquet"
        return f"Cannot read {self.shard} as {kind}: {self.cause}."


class Member(NamedTuple):
    name: str
    """It is unique in the shard, and `SHARD/NAME` is the member's path."""
    stored_name: str
    """The name as the shard has it. In Parquet, that may be empty, or the same for all photos."""
    offset: int
    """Where its bytes begin in a tar file, or among all the photos of a Parquet file."""
    size: int
    digest: bytes | None
    """Only a photo has one."""
    text: bytes | None = None
    """The content of a tar file's text or JSON."""
    column: str = ""
    row: int = 0
    item: int = 0
    """A Parquet cell may hold a list of photos, and this is the photo's place in it."""


@dataclass(frozen=True, slots=True)
class Embedded:
    """Stands in a row for a photo's bytes."""

    shard: Path
    member: Member


def digest_of(content: bytes) -> bytes:
    """Returns the digest that the same bytes would have as a file of their own."""
    return hashlib.sha256(content).digest()[:KEY_BYTES]


def plain_name(name: str) -> str:
    """Returns a stored name without the parts that would lead a path out of its shard."""
    parts = name.replace("\\", "/").replace("\0", "").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
