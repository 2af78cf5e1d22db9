"""Typed settings, and finding the part that a config names."""

import copy
import difflib
import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phicap.errors import PhicapError

Probability = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """One concern's settings, checked when built. Their defaults are in `configs/`.

    A default here is for stored runs that lack the key, and must keep them as they were.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def parse_settings(kind: type[S], values: Mapping[str, Any], section: str = "") -> S:
    """Builds `kind` from the config's `section`, naming each bad value by its full key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join(str(part) for part in (section, *problem["loc"]) if part != "")
            if problem["type"] == "extra_forbidden":
                lines.append(f"Unknown key {key}.")
            elif problem["type"] == "missing":
                lines.append(f"The key {key} is missing.")
            else:
                cause = problem["msg"].removeprefix("Value error, ")
                lines.append(f"{key}={problem['input']}: {cause}.")
        raise PhicapError("\n".join(lines)) from error


def part_names(package: str) -> list[str]:
    """Each module of a package of parts is one choice. `base` holds what they share."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in modules if module.name != "base")


def find_part(package: str, key: str, name: object) -> ModuleType:
    """Imports one choice. Only listed names count, so a run folder cannot name other code."""
    if name not in (names := part_names(package)):
        raise PhicapError(f"Unknown {key}={name}. Choose from: {', '.join(names)}.")
    return importlib.import_module(f"{package}.{name}")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`config` by dotted keys, as users type them."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` in which the dotted keys of `values` are set."""
    changed = copy.deepcopy(dict(config))
    for key, value in values.items():
        *sections, last = key.split(".")
        place = changed
        for section in sections:
            place = place[section]
        place[last] = value
    return changed


def unknown_key(key: str, known: Iterable[str], otherwise: str) -> PhicapError:
    close = difflib.get_close_matches(key, list(known), n=1, cutoff=0.75)
    return PhicapError(
        f"Unknown key {key}. " + (f"Did you mean {close[0]}?" if close else otherwise)
    )
