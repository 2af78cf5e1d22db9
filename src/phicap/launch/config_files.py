"""`--config-dir` and `--config-name`: a user's own configs, or a run's saved one."""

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
    """`overrides`, after those that stand for the folder and for its primary config, if any."""
    if folder and not (folder := folder.expanduser()).is_dir():
        raise PhicapError(f"--config-dir takes a folder, and {folder} is none.")
    file = (folder or Path()) / Path(name or "config").expanduser()
    file = file if file.suffix.lower() in (".yaml", ".yml") else file.with_name(f"{file.name}.yaml")
    given = [x for x in overrides if x.startswith(f"{SEARCH_PATH}=")]
    paths = [f"file://{file.parent.resolve()}", *override_values(given).get(SEARCH_PATH, [])]
    rest = [f"{SEARCH_PATH}={as_value(paths)}", *(x for x in overrides if x not in given)]
    if not name and not file.exists():
        return rest
    log.info("Starting from %s.", file)
    return [*_as_overrides(_values(file, paths), rest), *rest]


def _values(file: Path, paths: list[str]) -> dict[str, Any]:
    try:
        written = parse_yaml(read_text(file))
    except yaml.YAMLError as error:
        raise PhicapError(f"{file} is not YAML: {first_line(error)}.") from error
    if not isinstance(written, dict):
        raise PhicapError(f"{file} holds no keys.")
    values = compose_file(file, [*paths, f"pkg://{CONFIGS}"]) if "defaults" in written else written
    is_a_runs = (file.parent / "run.json").exists() or {
        *GROUPS,
        "train",
        "run_dir",
    } <= written.keys()
    if is_a_runs:  # It is trained anew, and as it was, whatever the defaults have become.
        return with_added_keys(values) | {"run_dir": None}
    return values


def _as_overrides(values: dict[str, Any], typed: Sequence[str]) -> list[str]:
    """A group that the user chooses anew leaves its keys in the file behind."""
    keys = {x.lstrip("+~").partition("=")[0] for x in typed}
    flat, chosen = flatten(values), {}
    for group in (*GROUPS, "experiment"):
        named = flat.pop(group, None) or flat.get(f"{group}.name")
        chosen[group] = "hub" if flat.get(f"{group}.hub") else named
    groups = [f"{x}={as_value(name)}" for x, name in chosen.items() if name and x not in keys]
    defaults = flatten(compose_config([typed[0], *(f"{x}={y}" for x, y in chosen.items() if y)]))
    left = tuple(f"{x}." for x in keys & {*GROUPS}) + ("search.",) * ("model" in keys)

    def is_said(key: str) -> bool:
        if key not in defaults:  # Hydra names an unknown one. A run lists some that are not set.
            return bool(flat[key])
        # With `init_from`, the defaults are the earlier run's.
        return flat[key] != defaults[key] or bool(flat.get("init_from"))

    changed = {x: flat[x] for x in flat if x not in keys and not x.startswith(left) and is_said(x)}
    return [*groups, *as_overrides(changed)]
