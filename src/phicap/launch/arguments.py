"""A command's arguments. Hydra is slow to import, so it is asked only if there are overrides."""

import os
import re
from collections.abc import Sequence
from typing import Any

from phicap.errors import PhicapError

PATH_KEYS = (
    "data.root",
    "data.captions",
    "data.images",
    "data.features",
    "data.image_column",  # Not paths, but as free in their spelling.
    "data.caption_column",
    "data.split_column",
    "data.table",
    "results.image_column",
    "results.caption_column",
    "results.table",
    "data.regions",
    "data.region_images",
    "data.phrases",
    "data.text",
    "encoder.weights",
    "model.swell.reuse",
    "search.prompt",
    "init_from",
    "run_dir",
)
OVERRIDE = re.compile(r"\+{0,2}[A-Za-z_][\w.]*=")
QUOTED = re.compile(r"""(['"])(.*)\1""")


def separate(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the files and the overrides. A file that exists is one, even if called `lr=0.1`."""
    files: list[str] = []
    overrides: list[str] = []
    for argument in arguments:
        is_override = OVERRIDE.match(argument) and not os.path.lexists(argument)
        (overrides if is_override else files).append(argument)
    return files, overrides


def take_paths(overrides: Sequence[str]) -> tuple[dict[str, str | None], list[str]]:
    """Returns the overrides that set paths, by key, and the rest."""
    paths: dict[str, str | None] = {}
    rest = []
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals and not key.startswith("~"):
            raise PhicapError(f"Expected KEY=VALUE, such as data=flickr8k, but got {override!r}.")
        if key.lstrip("+") not in PATH_KEYS:
            rest.append(override)
        elif not value:  # Mostly a shell variable that was not set.
            raise PhicapError(f"{key}= names no path. Give one, or null for the default.")
        else:
            quoted = QUOTED.fullmatch(value)  # As Hydra's users are used to writing it.
            path = os.path.expanduser(quoted[2] if quoted else value)
            paths[key.lstrip("+")] = None if value == "null" else path
    return paths, rest


def override_values(overrides: Sequence[str]) -> dict[str, Any]:
    """Returns the overrides for a stored run, by dotted key."""
    paths, rest = take_paths(overrides)
    if not rest:
        return paths
    from phicap.launch.overrides import parsed_values

    return parsed_values(rest) | paths
