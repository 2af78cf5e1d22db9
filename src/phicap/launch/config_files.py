"""Reads `--config-dir` and `--config-name`: a user's own configs, or a run's saved one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from phicap.errors import PhicapError, first_line
from phicap.launch.arguments import override_values
from phicap.launch.overrides import (
    CONFIGS,
    SEARCH_PATH,
    as_overrides,
    as_value,
    compose_config,
    compose_file,
)
from phicap.runs.upgrade import with_added_keys
from phicap.utils.files import read_text
from phicap.utils.settings import flatten, parse_yaml

GROUPS = ("data", "model", "encoder", "chunker")

log = logging.getLogger(__name__)


def with_config_files(overrides: Sequence[str], folder: Path | None, name: str | None) -> list[str]:
    """Returns `overrides`, after those that stand for the folder and for its primary config."""
    file = _primary_config(folder, name)
    path_overrides = [text for text in overrides if text.startswith(f"{SEARCH_PATH}=")]
    others = [text for text in overrides if text not in path_overrides]
    typed_paths = override_values(path_overrides).get(SEARCH_PATH, [])
    paths = [f"file://{file.parent.resolve()}", *typed_paths]
    typed = [f"{SEARCH_PATH}={as_value(paths)}", *others]
    if not name and not file.exists():
        return typed
    log.info("Starting from %s.", file)
    return [*_as_overrides(_values(file, paths), typed), *typed]


def _primary_config(folder: Path | None, name: str | None) -> Path:
    """Returns the path of the config file to start from, which need not exist."""
    if folder:
        folder = folder.expanduser()
        if not folder.is_dir():
            raise PhicapError(f"--config-dir takes a folder, and {folder} is none.")
    file = (folder or Path()) / Path(name or "config").expanduser()
    if file.suffix.lower() in (".yaml", ".yml"):
        return file
    return file.with_name(f"{file.name}.yaml")


def _values(file: Path, paths: list[str]) -> dict[str, Any]:
    try:
        written = parse_yaml(read_text(file))
    except yaml.YAMLError as error:
        raise PhicapError(f"{file} is not YAML: {first_line(error)}.") from error
    if not isinstance(written, dict):
        raise PhicapError(f"{file} holds no keys.")
    values = compose_file(file, [*paths, f"pkg://{CONFIGS}"]) if "defaults" in written else written
    has_a_runs_keys = {*GROUPS, "train", "run_dir"} <= written.keys()
    if (file.parent / "run.json").exists() or has_a_runs_keys:
        # A saved run is trained anew, with the settings that it had, whatever the defaults are.
        return with_added_keys(values) | {"run_dir": None}
    return values


def _as_overrides(values: dict[str, Any], typed: Sequence[str]) -> list[str]:
    """Turns a file's values into overrides, leaving out those that the user has `typed`.

    If the user chooses a group anew, the file's keys in that group are left out too.
    The first of `typed` must be the search path.
    """
    typed_keys = {text.lstrip("+~").partition("=")[0] for text in typed}
    flat = flatten(values)
    chosen = _take_group_choices(flat)
    groups = [
        f"{group}={as_value(name)}" for group, name in chosen.items() if group not in typed_keys
    ]
    choices = [f"{group}={name}" for group, name in chosen.items()]
    defaults = flatten(compose_config([typed[0], *choices]))
    dropped_prefixes = tuple(f"{group}." for group in GROUPS if group in typed_keys)
    if "model" in typed_keys:
        dropped_prefixes += ("search.",)

    def needs_override(key: str) -> bool:
        if key in typed_keys or key.startswith(dropped_prefixes):
            return False
        if key not in defaults:
            # An unknown key is passed on for Hydra to name, unless a run lists it as unset.
            return bool(flat[key])
        # With `init_from`, the defaults are the earlier run's.
        return flat[key] != defaults[key] or bool(flat.get("init_from"))

    changed = {key: value for key, value in flat.items() if needs_override(key)}
    return [*groups, *as_overrides(changed)]


def _take_group_choices(flat: dict[str, Any]) -> dict[str, Any]:
    """Returns the option that a file chooses in each group, and removes bare choices from it."""
    chosen = {}
    for group in (*GROUPS, "experiment"):
        name = flat.pop(group, None) or flat.get(f"{group}.name")
        if flat.get(f"{group}.hub"):
            name = "hub"
        if name:
            chosen[group] = name
    return chosen
