"""COCO's two formats: reference captions, and a system's results."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from phicap.data.captions import CaptionedImage
from phicap.data.readers.records import parse_record
from phicap.errors import PhicapError
from phicap.files import read_json

EXPECTED = 'Each has an "image_id" and a "caption".'


class Captioned(BaseModel):
    image_id: int | str
    caption: str


class _Image(BaseModel):
    id: int | str
    file_name: str = ""


def read_results(path: Path) -> list[Captioned]:
    content = read_json(path)
    if not isinstance(content, list) or not content:
        raise PhicapError(f"{path} holds no results. Expected a JSON list of them. {EXPECTED}")
    return _captions(content, f"{path}, result")


def parse_coco(content: Mapping[str, Any], path: Path) -> list[CaptionedImage]:
    if not all(isinstance(content.get(key, []), list) for key in ("images", "annotations")):
        raise PhicapError(f'{path}: "images" and "annotations" must be lists.')
    captions: dict[int | str, list[str]] = defaultdict(list)
    for record in _captions(content["annotations"], f"{path}, annotation"):
        captions[record.image_id].append(record.caption.strip())
    names = {}
    for number, fields in enumerate(content.get("images", []), 1):
        image = parse_record(_Image, fields, f"{path}, image {number}", 'Each has an "id".')
        names[image.id] = image.file_name
    images = []
    for key, texts in captions.items():
        # Files made for other data sets often have the file name as the id.
        name, coco_id = (key, None) if isinstance(key, str) else (names.get(key) or str(key), key)
        images.append(CaptionedImage(name, Path(name), tuple(texts), coco_id))
    return images


def _captions(records: list[object], place: str) -> list[Captioned]:
    numbered = enumerate(records, 1)
    return [parse_record(Captioned, fields, f"{place} {n}", EXPECTED) for n, fields in numbered]
