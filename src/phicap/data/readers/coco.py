"""COCO's two formats: reference captions, and a system's results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from phicap.data.listing import Listed, Listing, NotCaptions
from phicap.data.names import clean_name
from phicap.data.readers.records import parse_record
from phicap.errors import PhicapError
from phicap.files import read_json
from phicap.limits import require_caption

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
    return list(_captions(content, f"{path}, result"))


def read_coco(content: Mapping[str, Any], path: Path) -> Listing:
    """A test set's `image_info` file has images and no annotations."""
    if not all(isinstance(content.get(key, []), list) for key in ("images", "annotations")):
        raise PhicapError(f'{path}: "images" and "annotations" must be lists.')
    annotations = content.get("annotations", [])
    if annotations and not any(isinstance(x, dict) and "caption" in x for x in annotations):
        raise NotCaptions(f'{path}: its annotations have no "caption".')
    captions: dict[str, list[str]] = defaultdict(list)
    ids: dict[str, int | str] = {}
    for record in _captions(annotations, f"{path}, annotation"):
        captions[str(record.image_id)].append(record.caption.strip())
        ids[str(record.image_id)] = record.image_id
    names: dict[str, str] = {}
    for number, fields in enumerate(content.get("images", []), 1):
        image = parse_record(_Image, fields, f"{path}, image {number}", 'Each has an "id".')
        if names.setdefault(str(image.id), image.file_name) != image.file_name:
            raise PhicapError(f"{path}, image {number}: another image has the id {image.id} too.")
        ids[str(image.id)] = image.id
    # Files made for other data sets often have no names, and the file name as the id.
    images = [
        Listed(clean_name(names.get(key) or key), captions[key], coco_id=image_id)
        for key, image_id in ids.items()
    ]
    return Listing(path, images)


def _captions(records: list[object], place: str) -> Iterator[Captioned]:
    for number, fields in enumerate(records, 1):
        record = parse_record(Captioned, fields, f"{place} {number}", EXPECTED)
        require_caption(record.caption, f"{place} {number}")
        yield record
