"""The split files of Karpathy and Fei-Fei (2015), such as `dataset_coco.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from phicap.data.listing import Listed, Listing
from phicap.data.readers.records import parse_record
from phicap.data.splits import split_named
from phicap.data.structure import Structure

EXPECTED = 'In a Karpathy split file, each has "filename", "split" and "sentences" with "raw" text.'


class _Sentence(BaseModel):
    raw: str


class _Record(BaseModel):
    filename: str
    split: str = ""
    sentences: list[_Sentence]
    filepath: str = ""
    cocoid: int | None = None
    imgid: Any = None


def without_tokens(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops a sentence's `tokens`, which are not used and would take most of the memory."""
    if "raw" in fields:
        fields.pop("tokens", None)
    return fields


def is_karpathy(content: Mapping[str, Any]) -> bool:
    images = content.get("images")
    first = images[0] if isinstance(images, list) and images else None
    if "annotations" in content or not isinstance(first, dict) or "sentences" not in first:
        return False
    sentences = first["sentences"]
    return isinstance(sentences, list) and not any(isinstance(item, str) for item in sentences)


def read_karpathy(records: list[object], path: Path) -> Listing:
    listing = Listing(path, Structure("karpathy"), columns="Karpathy's format")
    for number, fields in enumerate(records, 1):
        record = parse_record(_Record, fields, f"{path}, image {number}", EXPECTED)
        place = f"image {number} ({record.filename})"
        captions = listing.checked(place, (sentence.raw for sentence in record.sentences))
        split = split_named(record.split, f"{path}, {place}")
        imgid = int(record.imgid) if str(record.imgid).isdecimal() else None
        listing.images.append(
            Listed(record.filename, captions, split, record.filepath, record.cocoid, imgid)
        )
    return listing
