"""How `data.version=1` knows a photo: by its name, and by the first bytes of its file.

Stored runs need this to keep the splits that they had. It takes distinct photos for one, so no new
run uses it.
"""

import hashlib
import re
from pathlib import Path

from phicap.data.captions import CaptionedImage
from phicap.data.names import coco_number
from phicap.data.shards.paths import inside_shard

FLICKR_NAME = re.compile(r"([1-9]\d{4,})(?:_[0-9a-f]+)?")
BYTES_COMPARED = 2**16
FILE = "file:"


def name_ids(image: CaptionedImage) -> frozenset[str]:
    """Returns the COCO or Flickr id that an image's record or name suggests, if any."""
    if image.coco_id is not None:
        return frozenset([f"coco:{image.coco_id}"])
    if number := coco_number(image.name):
        return frozenset([f"coco:{number}"])
    flickr = FLICKR_NAME.fullmatch(Path(image.name).stem)
    return frozenset([f"flickr:{flickr[1]}"] if flickr else [])


def file_ids(path: Path) -> frozenset[str]:
    """Returns a set of one id, from the file's size and first bytes. It is empty without a file."""
    if inside := inside_shard(path):
        size, start = inside.member.size, inside.read()[:BYTES_COMPARED]
    elif path.is_file():
        with path.open("rb") as file:
            size, start = path.stat().st_size, file.read(BYTES_COMPARED)
    else:
        return frozenset()
    return frozenset([f"{FILE}{size}:{hashlib.blake2b(start, digest_size=8).hexdigest()}"])
