"""COCO's two formats: reference captions, and a system's results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from phicap.data.folders import is_image_name
from phicap.data.listing import Listed, Listing, NotCaptions
from phicap.data.names import clean_name
from phicap.data.readers.cells import is_flagged
from phicap.data.readers.columns import CAPTION, FILE, TEXT, ColumnNames, column_key, listed
from phicap.data.readers.records import parse_record
from phicap.errors import PhicapError
from phicap.utils.limits import require_caption

EXPECTED = 'Each has an "image_id" and a "caption".'


class _Annotation(BaseModel):
    image_id: int | str
    caption: str


class Captioned(_Annotation):
    """A system's result."""

    file_name: str = ""
    alternatives: tuple[str, ...] = ()
    trained_on: bool = False
    """`phicap eval` marks the photos that its model had learned from."""


class _Image(BaseModel):
    id: int | str
    file_name: str = ""


def read_coco_results(content: Sequence[object], path: Path) -> list[Captioned]:
    results = []
    for number, fields in enumerate(content, 1):
        place = f"{path}, result {number}"
        given = fields if isinstance(fields, dict) else {}
        if given.get("caption", "") is None:
            fields = given | {"caption": ""}
        result = Captioned(
            **dict(_captioned(fields, place)),
            file_name=file_name_in(given),
            alternatives=alternatives_in(fields, place),
            trained_on=given.get("trained_on") is True,
        )
        results.append(result)
    return results


def file_name_in(record: Mapping[str, Any]) -> str:
    """Returns the file name that a record gives beside its id, under whatever key, or ""."""
    names = {
        column_key(key): value
        for key, value in record.items()
        if isinstance(value, str) and is_image_name(value) and key not in ("image_id", "caption")
    }
    own = [name for key, name in names.items() if FILE.fullmatch(key)]
    others = [name for name in names.values() if "://" not in name]
    return clean_name(next(iter(own + others), names.get("cocourl", "")))


def alternatives_in(fields: object, place: str) -> tuple[str, ...]:
    """Texts, or else objects with a `caption`, as `phicap caption --count` prints them."""
    listed = fields.get("alternatives") if isinstance(fields, dict) else None
    found = (
        x.get("caption") if isinstance(x, dict) else x
        for x in (listed if isinstance(listed, list) else ())
    )
    texts = tuple(text for text in found if isinstance(text, str))
    require_caption(max(texts, key=len, default=""), place)
    return texts


def is_coco(content: Mapping[str, Any]) -> bool:
    """Other files keep plain records under these keys. `image_info` has only the images."""

    def first(key: str) -> Mapping[str, Any]:
        records = content.get(key)
        return (
            records[0]
            if isinstance(records, list) and records and isinstance(records[0], dict)
            else {}
        )

    if annotation := first("annotations"):
        names_a_file = any(FILE.fullmatch(column_key(key)) for key in annotation)
        return "image_id" in annotation and (bool(first("images")) or not names_a_file)
    keys = map(column_key, first("images"))
    return "id" in first("images") and not any(CAPTION.match(x) or TEXT.fullmatch(x) for x in keys)


def read_coco(content: Mapping[str, Any], path: Path, named: ColumnNames) -> Listing:
    caption_key = named.caption
    if not all(isinstance(content.get(key, []), list) for key in ("images", "annotations")):
        raise PhicapError(f'{path}: "images" and "annotations" must be lists.')
    annotations, key = content.get("annotations", []), caption_key or "caption"
    if annotations and not any(isinstance(x, dict) and key in x for x in annotations):
        raise NotCaptions(
            f'{path}: its annotations have no "{key}", but {listed(list(annotations[0]))}. '
            "Name theirs with data.caption_column."
        )
    listing = Listing(path, columns="COCO's format")
    captions: dict[str, list[str]] = defaultdict(list)
    ids: dict[str, int | str] = {}
    for number, fields in enumerate(annotations, 1):
        place = f"annotation {number}"
        if caption_key and isinstance(fields, dict):
            fields = fields | {"caption": fields.get(key)}
        record = _captioned(fields, f"{path}, {place}")
        ids[str(record.image_id)] = record.image_id
        if not is_flagged(fields, listing, place):
            captions[str(record.image_id)] += listing.checked(place, [record.caption])
    names: dict[str, str] = {}
    for number, fields in enumerate(content.get("images", []), 1):
        image = parse_record(_Image, fields, f"{path}, image {number}", 'Each has an "id".')
        name = image.file_name or (file_name_in(fields) if named.version > 1 else "")
        if names.setdefault(str(image.id), name) != name:
            raise PhicapError(f"{path}, image {number}: another image has the id {image.id} too.")
        ids[str(image.id)] = image.id
    # Files made for other data sets often have no names, and the file name as the id.
    listing.images = [
        Listed(clean_name(names.get(key) or key), captions[key], coco_id=image_id)
        for key, image_id in ids.items()
    ]
    return listing


def _captioned(fields: object, place: str) -> _Annotation:
    record = parse_record(_Annotation, fields, place, EXPECTED)
    require_caption(record.caption, place)
    return record
