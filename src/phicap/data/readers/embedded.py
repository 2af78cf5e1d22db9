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
    """Copies a photo from a table's cell to the cache, and adds it to `listing`.

    It takes the name that is stored with it, or else the row's only file name, or else its digest.
    """
    content = photo["bytes"] if isinstance(photo, dict) else photo
    stored_name = photo.get("path") if isinstance(photo, dict) else None
    digest = hashlib.sha256(content).hexdigest()[:24]
    names_in_row = {
        cell for cell in row if isinstance(cell, str) and is_image_name(cell) and "://" not in cell
    }
    fallback_name = names_in_row.pop() if len(names_in_row) == 1 else digest
    name = PurePosixPath(clean_name(stored_name or fallback_name)).name
    file = cache_folder("photos") / digest
    if not file.exists() or file.stat().st_size != len(content):
        with replacing(file) as scratch:
            scratch.write_bytes(content)
    # It is listed under its digest, because exports often give many photos one name.
    image = listing.add(place, f"{digest}/{name}", captions, split)
    image.folder = digest
    image.name = name
    image.path = file
