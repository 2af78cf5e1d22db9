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
    """Its name is its own, or else the row's only file name, or else comes from its content."""
    content, own = (photo["bytes"], photo.get("path")) if isinstance(photo, dict) else (photo, None)
    digest = hashlib.sha256(content).hexdigest()[:24]
    names = {x for x in row if isinstance(x, str) and is_image_name(x) and "://" not in x}
    name = PurePosixPath(clean_name(own or (names.pop() if len(names) == 1 else digest))).name
    file = cache_folder("photos") / digest
    if not file.exists() or file.stat().st_size != len(content):
        with replacing(file) as scratch:
            scratch.write_bytes(content)
    # Under its digest, because exports often give many photos one name.
    image = listing.add(place, f"{digest}/{name}", captions, split)
    image.folder, image.name, image.path = digest, name, file
