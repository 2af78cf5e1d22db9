"""Checking one record of a user's JSON file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from phicap.errors import PhicapError
from phicap.utils.files import read_json

Record = TypeVar("Record", bound=BaseModel)


def parse_records(kind: type[Record], path: Path, expected: str) -> Iterator[Record]:
    """Yields the checked records of a JSON file that is one list."""
    content = read_json(path)
    if not isinstance(content, list):
        raise PhicapError(f"{path} is not a JSON list. {expected}")
    for number, fields in enumerate(content, 1):
        yield parse_record(kind, fields, f"{path}, record {number}", expected)


def parse_record(kind: type[Record], fields: object, place: str, expected: str) -> Record:
    """Returns `fields` as a `kind`, or raises an error that names `place` and says `expected`."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise PhicapError(f"{place}: not a JSON object. {expected}") from error
        field = ".".join(map(str, first["loc"]))
        raise PhicapError(f"{place}, {field}: {first['msg']}. {expected}") from error
