"""A system's captions: COCO's results format, `phicap caption --json`, or any caption file."""

import logging
from pathlib import Path

from phicap.data.formats import BINARY_READERS, from_json, read_listing
from phicap.data.names import clean_name
from phicap.data.readers.coco import EXPECTED, Captioned, alternatives_in, read_coco_results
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
    alternatives = _alternatives(text, path)
    return [
        Captioned(
            image_id=image.name if image.coco_id is None else image.coco_id,
            caption=caption,
            file_name=image.name,
            alternatives=alternatives.get(image.name, ()),
        )
        for image in listing.images
        for caption in image.captions or [""]
    ]


def _alternatives(text: str, path: Path) -> dict[str, tuple[str, ...]]:
    """By image, in the lines of `phicap caption --json --count N`."""
    lines = enumerate(text.split("\n"), 1)
    own = ((n, x) for n, x in lines if x.startswith('{"image": ') and '"alternatives": ' in x)
    records = ((f"{path}, line {n}", parse_json(line, path, n)) for n, line in own)
    return {clean_name(str(x["image"])): alternatives_in(x, place) for place, x in records}


def _is_cocos(content: object) -> bool:
    if not isinstance(content, list):
        return False
    first = content[0] if content else {"image_id": 0, "caption": ""}
    return isinstance(first, dict) and "image_id" in first and isinstance(first.get("caption"), str)
