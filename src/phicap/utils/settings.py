"""Typed settings, and configs as dotted keys."""

import copy
import difflib
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phicap.errors import PhicapError
from phicap.utils.limits import MAX_BEAM, MAX_WIDTH, MAX_WORDS

Probability = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Length = Annotated[int, Field(ge=1, le=MAX_WORDS)]
BeamWidth = Annotated[int, Field(ge=1, le=MAX_BEAM)]


class Settings(BaseModel):
    """One concern's settings, checked when built. Their defaults are in `configs/`."""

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


def parse_yaml(text: str) -> Any:
    """Parses YAML with libyaml where PyYAML has it, since every command reads several configs."""
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def read_config(name: str) -> dict[str, Any]:
    """Returns the values in the file `configs/NAME.yaml`, with nothing merged in."""
    text = resources.files("phicap.configs").joinpath(f"{name}.yaml").read_text("utf-8")
    return dict(parse_yaml(text))


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns the values of a nested config by dotted keys, as users type them."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of `config` in which the dotted keys of `values` are set."""
    changed = copy.deepcopy(dict(config))
    for key, value in values.items():
        *sections, last = key.split(".")
        place = changed
        for section in sections:
            place = place.setdefault(section, {})
        place[last] = value
    return changed


def unknown_key(key: str, known: Iterable[str], otherwise: str) -> PhicapError:
    """Returns an error that suggests a known key like `key`, or else ends with `otherwise`."""
    close = difflib.get_close_matches(key, list(known), n=1, cutoff=0.75)
    advice = f"Did you mean {close[0]}?" if close else otherwise
    return PhicapError(f"Unknown key {key}. {advice}")
