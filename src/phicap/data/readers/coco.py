"""COCO's two formats: reference captions, and a system's results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from phicap.data.folders import is_image_name
from phicap.data.listing import Listed, Listing, NotCaptions
from phicap.data.names import clean_name
from phicap.data.readers.cells import is_flagged
from phicap.data.readers.columns import (
    CAPTION,
    FILE,
    TEXT,
    ColumnNames,
    aliases_in,
    column_key,
    listed,
)
from phicap.data.readers.records import parse_record
from phicap.data.readers.rows import image_name
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.utils.limits import require_caption

EXPECTED = 'Each has an "image_id" and a "caption".'
OWN_KEYS = ("image_id", "caption")


class _Annotation(BaseModel):
    image_id: int | str
    caption: str


@dataclass(slots=True)
class Captioned:
    """A system's result."""

    image_id: int | str
    caption: str
    file_name: str = ""
    key: str = ""
    """What the file knows the image by."""
    photo: Path | None = None
    """The photo's path, if it lies inside the file."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The record's other values that may name the image, by their keys."""
    alternatives: tuple[str, ...] = ()
    trained_on: bool = False
    """Whether the model had learned from the photo. `phicap eval` writes this mark."""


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
        aliases = aliases_in(pair for pair in given.items() if pair[0] not in OWN_KEYS)
        bare_names = (name for key, name in aliases.items() if FILE.fullmatch(column_key(key)))
        record = _captioned(fields, place)
        result = Captioned(
            **dict(record),
            key=clean_name(image_name(str(record.image_id))),
            file_name=file_name_in(given) or clean_name(next(bare_names, "")),
            aliases=aliases,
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
        if isinstance(value, str) and is_image_name(value) and key not in OWN_KEYS
    }
    under_file_keys = [name for key, name in names.items() if FILE.fullmatch(key)]
    without_addresses = [name for name in names.values() if "://" not in name]
    candidates = under_file_keys + without_addresses
    return clean_name(candidates[0] if candidates else names.get("cocourl", ""))


def alternatives_in(fields: object, place: str) -> tuple[str, ...]:
    """Returns a result's further captions.

    Each may be a text, or an object with a `caption` as `phicap caption --count` prints it.
    """
    entries = fields.get("alternatives") if isinstance(fields, dict) else None
    if not isinstance(entries, list):
        entries = []
    captions = (entry.get("caption") if isinstance(entry, dict) else entry for entry in entries)
    texts = tuple(caption for caption in captions if isinstance(caption, str))
    require_caption(max(texts, key=len, default=""), place)
    return texts


def is_coco(content: Mapping[str, Any]) -> bool:
    """Says whether a JSON object is in COCO's format.

    Other files keep plain records under the same keys. COCO's `image_info` has only the images.
    """
    image = _first_record(content, "images")
    annotation = _first_record(content, "annotations")
    if annotation:
        names_a_file = any(FILE.fullmatch(column_key(key)) for key in annotation)
        return "image_id" in annotation and (bool(image) or not names_a_file)
    keys = map(column_key, image)
    return "id" in image and not any(CAPTION.match(key) or TEXT.fullmatch(key) for key in keys)


def _first_record(content: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """Returns the first record of the list under `key`, or an empty one if there is none."""
    records = content.get(key)
    if isinstance(records, list) and records and isinstance(records[0], dict):
        return records[0]
    return {}


def read_coco(content: Mapping[str, Any], path: Path, named: ColumnNames) -> Listing:
    if not all(isinstance(content.get(key, []), list) for key in ("images", "annotations")):
        raise PhicapError(f'{path}: "images" and "annotations" must be lists.')
    annotations = content.get("annotations", [])
    key = named.caption or "caption"
    if annotations and not any(isinstance(entry, dict) and key in entry for entry in annotations):
        raise NotCaptions(
            f'{path}: its annotations have no "{key}", but {listed(list(annotations[0]))}. '
            "Name theirs with data.caption_column."
        )
    listing = Listing(path, Structure("coco", named), columns="COCO's format")
    captions: dict[str, list[str]] = defaultdict(list)
    ids: dict[str, int | str] = {}
    for number, fields in enumerate(annotations, 1):
        place = f"annotation {number}"
        if named.caption and isinstance(fields, dict):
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
        Listed(clean_name(names.get(key) or key), captions[key], coco_id=image_id, key=key)
        for key, image_id in ids.items()
    ]
    return listing


def _captioned(fields: object, place: str) -> _Annotation:
    record = parse_record(_Annotation, fields, place, EXPECTED)
    require_caption(record.caption, place)
    return record
