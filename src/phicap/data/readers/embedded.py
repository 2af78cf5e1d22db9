"""Photos that lie inside a table. They are copied to the cache, once, to be read like any other."""

import hashlib
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from phicap.data.folders import is_image_name
from phicap.data.listing import Listing
from phicap.data.names import clean_name
from phicap.utils.files import cache_folder, replacing


def add_photo(
    listing: Listing,
    place: str,
    photo: Any,
    row: Sequence[object],
    captions: list[str],
    split: str | None,
) -> None:
    """Copies a photo from a table's cell to the cache, and adds it to `listing`."""
    content = _content(photo)
    key = photo_key(photo, row)
    digest, _, name = key.partition("/")
    file = cache_folder("photos") / digest
    if not file.exists() or file.stat().st_size != len(content):
        with replacing(file) as scratch:
            scratch.write_bytes(content)
    image = listing.add(place, key, captions, split)
    image.folder = digest
    image.name = name
    image.path = file


def photo_key(photo: Any, row: Sequence[object]) -> str:
    """Returns DIGEST/NAME. The digest is needed because exports often give many photos one name.

    The name is that which is stored with the photo, or the row's only file name, or the digest.
    """
    stored_name = photo.get("path") if isinstance(photo, dict) else None
    digest = hashlib.sha256(_content(photo)).hexdigest()[:24]
    names_in_row = {
        cell for cell in row if isinstance(cell, str) and is_image_name(cell) and "://" not in cell
    }
    fallback_name = names_in_row.pop() if len(names_in_row) == 1 else digest
    return f"{digest}/{PurePosixPath(clean_name(stored_name or fallback_name)).name}"


def _content(photo: Any) -> bytes:
    content: bytes = photo["bytes"] if isinstance(photo, dict) else photo
    return content
