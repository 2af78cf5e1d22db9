"""Composing a config from overrides. Paths among them never pass through Hydra's grammar."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from hydra import compose, initialize_config_dir, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from phicap.errors import PhicapError, first_line
from phicap.launch.arguments import PATH_KEYS, override_values, take_paths
from phicap.launch.plugin_configs import config_folders
from phicap.utils.settings import flatten, unknown_key, with_values

CONFIGS, SEARCH_PATH = "phicap.configs", "hydra.searchpath"
HYDRAS_WORDS = ("null", "true", "false", "inf", "nan")
_HYDRAS_TURN = RLock()  # Its one instance serves all threads.


def parsed_values(overrides: list[str]) -> dict[str, Any]:
    with hydra_errors(overrides):
        parsed = OverridesParser.create().parse_overrides(overrides)
    values: dict[str, Any] = {}
    for override in parsed:
        if override.is_sweep_override():
            raise PhicapError(f"{override.input_line}: give one value. Only `train -m` sweeps.")
        value = override.value()
        values[override.key_or_group] = getattr(value, "text", value)  # Quoted strings are wrapped.
    return values


def stored_run_values(overrides: Sequence[str]) -> dict[str, Any]:
    """Returns the overrides by dotted key. `data=NAME` stands for all keys of that data set."""
    values = override_values(overrides)
    if values.pop("data", None) is None:
        return values
    of_data = [x for x in overrides if x.lstrip("+").startswith(("data=", "data."))]
    return values | flatten(compose_config(of_data)["data"], "data.")


def compose_file(file: Path, search_path: list[str]) -> dict[str, Any]:
    """Composes a primary config of the user's, with its defaults list."""
    with hydra_errors([]), own_hydra(file.parent.resolve()):
        config = compose(file.name, [f"{SEARCH_PATH}={as_value(search_path)}"])
        values: Any = OmegaConf.to_container(config, resolve=True)
    return dict(values)


def compose_config(overrides: Sequence[str]) -> dict[str, Any]:
    paths, rest = take_paths(overrides)
    with hydra_errors(rest):
        return plain_config(_compose(rest), paths)


def plain_config(config: DictConfig, paths: dict[str, str | None]) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    for section in ("data", "encoder", "chunker", "text", "model", "search", "train"):
        if not isinstance(values.get(section), dict):
            raise PhicapError(f"{section} is a group of keys. Set one, as in {section}.KEY=VALUE.")
    # In a sweep over models, a path under `model` is for only those that have its key.
    keys = flatten(values)
    paths = {
        key: path for key, path in paths.items() if key in keys or not key.startswith("model.")
    }
    return with_values(values, paths)


@contextmanager
def hydra_errors(overrides: Sequence[str]) -> Iterator[None]:
    """Rewords Hydra's errors. Its advice for an unknown key, to add it with +, is wrong here."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise PhicapError(f"Unknown {group}={name}.{choices}") from error
    except OverrideParseException as error:
        raise PhicapError(f"Cannot read {error.override!r}: {first_line(error)}") from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.search(r"Could not override '([^']+)'", str(error)):
            fix = "`phicap train --show-config` lists the keys."
            raise unknown_key(unknown[1], _known_keys(overrides), fix) from error
        if sweep := re.search(r"Ambiguous value for argument '(.+)'", str(error)):
            raise PhicapError(f"{sweep[1]}: give one value, or sweep with `train -m`.") from error
        raise PhicapError(first_line(error)) from error


@contextmanager
def own_hydra(folder: Path | None = None) -> Iterator[Any]:
    """Yields a Hydra of our own. The caller may be a Hydra application, whose own is put aside."""
    start: Any = initialize_config_dir if folder else initialize_config_module
    with _HYDRAS_TURN:
        callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with start(str(folder or CONFIGS), job_name="phicap", version_base="1.3"):
                hydra = GlobalHydra.instance().hydra
                assert hydra
                yield hydra
        finally:
            GlobalHydra.instance().hydra = callers


def with_plugin_configs(overrides: Sequence[str]) -> list[str]:
    """Adds the plug-ins' folders to Hydra's search path, after any of the user's."""
    if not (folders := [f"file://{folder}" for folder in dict.fromkeys(config_folders(overrides))]):
        return list(overrides)
    given = [x for x in overrides if x.startswith(f"{SEARCH_PATH}=")]
    paths = [*override_values(given).get(SEARCH_PATH, []), *folders]
    return [*(x for x in overrides if x not in given), f"{SEARCH_PATH}={as_value(paths)}"]


def as_overrides(config: Mapping[str, Any]) -> list[str]:
    """Returns what a user would type for these values."""
    return [
        f"{key}={as_value(value, key.lstrip('+') in PATH_KEYS)}"
        for key, value in flatten(config).items()
    ]


def as_value(value: object, is_path: bool = False) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_value, value))}]"
    if not isinstance(value, str | os.PathLike):
        return "null" if value is None else str(value)
    text = str(os.fspath(value))
    if text.lower() not in HYDRAS_WORDS and re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII):
        return text
    if is_path:
        return text and f"'{text}'"
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _compose(overrides: Sequence[str]) -> DictConfig:
    with own_hydra():
        return compose("config", with_plugin_configs(overrides))


def _known_keys(overrides: Sequence[str]) -> list[str]:
    """Returns the keys of the chosen groups. Of a sweep's choices, the first is taken."""
    groups = ("data", "encoder", "chunker", "model", "experiment")
    chosen = [text.partition(",")[0] for text in overrides if text.partition("=")[0] in groups]
    try:
        config = _compose(chosen)
    except HydraException:
        config = _compose([])
    return [*groups, *flatten(plain_config(config, {}))]
