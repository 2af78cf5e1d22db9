"""A system's captions: COCO's results format, `phicap caption --json`, or any caption file."""

import logging
from pathlib import Path

from phicap.data.formats import BINARY_READERS, from_json, read_listing
from phicap.data.readers.coco import EXPECTED, Captioned, read_coco_results
from phicap.data.readers.columns import ColumnNames
from phicap.errors import PhicapError
from phicap.utils.files import parse_json, read_text

log = logging.getLogger(__name__)


def read_results(path: Path) -> list[Captioned]:
    """An image without a caption gets an empty one, because leaving it out would flatter."""
    named = ColumnNames()
    text = "" if path.suffix.lower() in BINARY_READERS else read_text(path)
    if not text.lstrip().startswith(("[", "{")):
        listing = read_listing(path, named)
    elif text.lstrip().startswith("[") and _is_cocos(content := parse_json(text, path)):
        if not content:
            raise PhicapError(f"{path} holds no results. Expected a JSON list of them. {EXPECTED}")
        return read_coco_results(content, path)
    else:
        listing = from_json(text, path, named)
    log.info("Read results from %s.", listing.described)
    for line in listing.notes:
        log.warning("%s: %s.", path, line)
    return [
        Captioned(image_id=image.name if image.coco_id is None else image.coco_id, caption=caption)
        for image in listing.images
        for caption in image.captions or [""]
    ]


def _is_cocos(content: object) -> bool:
    if not isinstance(content, list):
        return False
    first = content[0] if content else {"image_id": 0, "caption": ""}
    return isinstance(first, dict) and "image_id" in first and isinstance(first.get("caption"), str)
