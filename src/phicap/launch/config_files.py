"""Reads `--config-dir` and `--config-name`: a user's own configs, or a run's saved one."""

import logging
from pathlib import Path
from typing import Any

import yaml

from phicap.errors import PhicapError, first_line
from phicap.launch.arguments import Overrides
from phicap.launch.overrides import CONFIGS, SEARCH_PATH, compose_file, config_with
from phicap.runs.upgrade import with_added_keys
from phicap.utils.files import read_text
from phicap.utils.settings import flatten, parse_yaml

GROUPS = ("data", "model", "encoder", "chunker")

log = logging.getLogger(__name__)


def with_config_files(overrides: Overrides, folder: Path | None, name: str | None) -> Overrides:
    """Returns `overrides`, after those that stand for the folder and for its primary config."""
    file = _primary_config(folder, name)
    paths = [f"file://{file.parent.resolve()}", *overrides.get(SEARCH_PATH, [])]
    others = overrides.where(lambda override: override.key != SEARCH_PATH)
    typed = Overrides.of({SEARCH_PATH: paths}) + others
    if not name and not file.exists():
        return typed
    log.info("Starting from %s.", file)
    return _as_overrides(_values(file, paths), typed) + typed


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


def _as_overrides(values: dict[str, Any], typed: Overrides) -> Overrides:
    """Turns a file's values into overrides, leaving out those that the user has `typed`.

    If the user chooses a group anew, the file's keys in that group are left out too.
    """
    flat = flatten(values)
    chosen = _take_group_choices(flat)
    groups = {group: name for group, name in chosen.items() if group not in typed}
    of_files = Overrides.of({SEARCH_PATH: typed.get(SEARCH_PATH), **chosen})
    defaults = flatten(config_with(of_files))
    if flat.get("model.lm") and "model.lm" in defaults:  # Other defaults may depend on that key.
        with_lm = config_with(of_files + Overrides.of({"model.lm": flat["model.lm"]}))
        defaults = flatten(with_lm) | {"model.lm": defaults["model.lm"]}
    dropped_prefixes = tuple(f"{group}." for group in GROUPS if group in typed)
    if "model" in typed:
        dropped_prefixes += ("search.",)

    def needs_override(key: str) -> bool:
        if key in typed or key.startswith(dropped_prefixes):
            return False
        if key not in defaults:
            # An unknown key is passed on for Hydra to name, unless a run lists it as unset.
            return bool(flat[key])
        # With `init_from`, the defaults are the earlier run's.
        return flat[key] != defaults[key] or bool(flat.get("init_from"))

    changed = {key: value for key, value in flat.items() if needs_override(key)}
    return Overrides.of(groups | changed)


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
