"""Checking one record of a user's JSON file."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from phicap.errors import PhicapError

Record = TypeVar("Record", bound=BaseModel)


def parse_record(kind: type[Record], fields: object, place: str, expected: str) -> Record:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise PhicapError(f"{place}: not a JSON object. {expected}") from error
        field = ".".join(map(str, first["loc"]))
        raise PhicapError(f"{place}, {field}: {first['msg']}. {expected}") from error
