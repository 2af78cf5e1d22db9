"""Photos that lie inside their caption file, which is a tar or Parquet shard."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from phicap.data.folders import is_image_name
from phicap.data.listing import Listing
from phicap.data.names import clean_name
from phicap.data.shards.index import index_all
from phicap.data.shards.members import Embedded, digest_of
from phicap.utils.limits import require_photo_count
from phicap.utils.progress import in_batches

DIGEST_CHARACTERS = 24
SHARDS_AT_ONCE = 64


def add_photo(
    listing: Listing,
    place: str,
    photo: Embedded,
    row: Sequence[object],
    captions: list[str],
    split: str | None,
) -> None:
    key = photo_key(photo, row)
    image = listing.add(place, key, captions, split)
    image.folder, _, image.name = key.partition("/")
    image.path = image.path or photo.shard / photo.member.name


def photo_key(photo: Any, row: Sequence[object]) -> str:
    """Returns DIGEST/NAME. The digest is needed because exports often give many photos one name.

    The name is that which is stored with the photo, or the row's only file name, or the digest.
    `photo` is `Embedded`, or a cell with the photo's bytes.
    """
    if isinstance(photo, Embedded):
        stored_name, whole_digest = photo.member.stored_name, photo.member.digest or b""
    elif isinstance(photo, dict):
        stored_name, whole_digest = photo.get("path", ""), digest_of(photo["bytes"])
    else:
        stored_name, whole_digest = "", digest_of(photo)
    digest = whole_digest.hex()[:DIGEST_CHARACTERS]
    names_in_row = {
        cell for cell in row if isinstance(cell, str) and is_image_name(cell) and "://" not in cell
    }
    fallback_name = names_in_row.pop() if len(names_in_row) == 1 else digest
    return f"{digest}/{PurePosixPath(clean_name(stored_name or fallback_name)).name}"


def whole_shards(listing: Listing) -> Iterator[Path]:
    """Yields the listing's shards that can be read, and leaves the others out of it.

    They are indexed a few at a time, so that a set past the limit is refused before all are read.
    """
    for shards in in_batches(list(listing.structure.shards), SHARDS_AT_ONCE, "reading", "shards"):
        damaged = index_all(shards)
        for shard in shards:
            if shard in damaged:
                listing.leave_out(damaged[shard])
            else:
                yield shard
            require_photo_count(len(listing.images), listing.source)
