"""The split files of Karpathy and Fei-Fei (2015), such as `dataset_coco.json`."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.readers.records import parse_record
from phicap.errors import PhicapError
from phicap.files import read_json

# The paper trains on all that is neither validation nor test (section VI-A).
SPLIT_NAMES = {"train": "train", "restval": "train", "val": "val", "test": "test"}
EXPECTED = 'In a Karpathy split file, each has "filename", "split" and "sentences" with "raw" text.'


class _Sentence(BaseModel):
    raw: str


class _Record(BaseModel):
    filename: str
    split: str
    sentences: list[_Sentence]
    filepath: str = ""
    cocoid: int | None = None


def read_karpathy(path: Path, images: Path) -> CaptionSet:
    return parse_karpathy(read_json(path), path, images)


def parse_karpathy(content: object, path: Path, images: Path) -> CaptionSet:
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        raise PhicapError(f'{path} is not a Karpathy split file: it has no "images" list.')
    splits = defaultdict(list)
    for number, fields in enumerate(content["images"], 1):
        record = parse_record(_Record, fields, f"{path}, image {number}", EXPECTED)
        split = SPLIT_NAMES.get(record.split.strip().lower())
        if split is None:
            raise PhicapError(
                f"{path}, image {number} ({record.filename}): unknown split {record.split!r}. "
                f"Use one of: {', '.join(SPLIT_NAMES)}."
            )
        file = images / record.filepath / record.filename
        captions = tuple(sentence.raw.strip() for sentence in record.sentences)
        splits[split].append(CaptionedImage(record.filename, file, captions, record.cocoid))
    return CaptionSet.checked(path, splits)
