"""Recognising one photo in two data sets, so that no held-out photo is trained on."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from phicap.data.captions import CaptionedImage

COCO_NAME = re.compile(r"(?:COCO_\w+_)?(0\d{11})")
# Flickr8k adds Flickr's secret to the id. Shorter numbers are some data set's own.
FLICKR_NAME = re.compile(r"([1-9]\d{4,})(?:_[0-9a-f]+)?")
BYTES_COMPARED = 2**16


def photo_ids(images: Iterable[CaptionedImage]) -> frozenset[str]:
    ids = set()
    for image in images:
        stem = Path(image.name).stem
        if image.coco_id is not None:
            ids.add(f"coco:{image.coco_id}")
        elif coco := COCO_NAME.fullmatch(stem):
            ids.add(f"coco:{int(coco[1])}")
        elif flickr := FLICKR_NAME.fullmatch(stem):
            ids.add(f"flickr:{flickr[1]}")
        ids |= content_ids(image.path)
    return frozenset(ids)


def content_ids(path: Path) -> frozenset[str]:
    """One that copies of the file share, or none if it is missing."""
    if not path.is_file():
        return frozenset()
    with path.open("rb") as file:
        digest = hashlib.blake2b(file.read(BYTES_COMPARED), digest_size=8).hexdigest()
    return frozenset([f"file:{path.stat().st_size}:{digest}"])
