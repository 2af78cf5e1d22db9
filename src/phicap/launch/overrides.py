"""Composes a config: Hydra merges the chosen files, and OmegaConf then sets the given values."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from hydra import compose, initialize_config_dir, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from phicap.errors import PhicapError, first_line
from phicap.launch.arguments import Override, Overrides
from phicap.launch.plugin_configs import config_folders
from phicap.launch.presets import PresetLoader
from phicap.launch.with_lm import with_lm_applied
from phicap.utils.settings import flatten, read_config, unknown_key, with_values

CONFIGS = "phicap.configs"
SEARCH_PATH = "hydra.searchpath"
GROUPS = ("data", "model", "encoder", "chunker", "experiment")
SECTIONS = ("data", "encoder", "chunker", "text", "model", "search", "train")
BASE_CONFIG = read_config("config")
NO_SUCH_KEY = (ConfigAttributeError, ConfigKeyError)
_HYDRAS_TURN = RLock()  # Its one instance serves all threads.


def compose_config(arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the config that a command's `KEY=VALUE` arguments ask for."""
    return config_with(Overrides.parse(arguments))


def config_with(overrides: Overrides) -> dict[str, Any]:
    """Returns the whole config, with `overrides` applied."""
    for override in overrides:
        if override.is_swept:
            raise PhicapError(f"{override}: give one value, or sweep with `train -m`.")
    return plain_config(chosen_files(overrides), overrides)


def stored_run_values(overrides: Overrides) -> dict[str, Any]:
    """Returns the overrides by dotted key. `data=NAME` stands for all keys of that data set."""
    values = overrides.values()
    if values.pop("data", None) is None:
        return values
    of_data = overrides.where(lambda override: override.key.split(".")[0] == "data")
    return values | flatten(config_with(of_data)["data"], "data.")


def compose_file(file: Path, search_path: list[str]) -> dict[str, Any]:
    """Composes a primary config of the user's, with its defaults list."""
    with hydra_errors(), own_hydra(file.parent.resolve()):
        config = compose(file.name, Overrides.of({SEARCH_PATH: search_path}).arguments())
        values: Any = OmegaConf.to_container(config, resolve=True)
    return with_lm_applied(values)


def chosen_files(overrides: Overrides) -> DictConfig:
    """Returns the merged files that `overrides` choose, without the values that they set."""
    with hydra_errors():
        return _compose(hydras_arguments(overrides))


def is_for_hydra(override: Override) -> bool:
    """Says whether an override chooses a file, deletes something, or sets up Hydra itself."""
    if override.is_hydras_own or override.prefix == "~":
        return True
    names_a_group = "/" in override.key or "@" in override.key
    if isinstance(override.value, dict) or ("." in override.key and not names_a_group):
        return False
    # A name that the base config lacks may be a group of the user's.
    return override.key in GROUPS or override.key not in BASE_CONFIG


def hydras_arguments(overrides: Overrides) -> list[str]:
    """Returns the overrides that Hydra must see, with the plug-ins' folders in its search path."""
    for override in overrides:
        is_choice = override.key in GROUPS and override.prefix != "~"
        if is_choice and isinstance(override.value, int | float | None):
            raise PhicapError(f"{override}: {override.key} is a group, and takes a file's name.")
    needed = overrides.where(lambda override: is_for_hydra(override) or override.is_swept)
    folders = [f"file://{folder}" for folder in dict.fromkeys(config_folders(overrides))]
    if not folders:
        return needed.arguments()
    search_path = Overrides.of({SEARCH_PATH: [*overrides.get(SEARCH_PATH, []), *folders]})
    return (needed.where(lambda override: override.key != SEARCH_PATH) + search_path).arguments()


def merged(files: DictConfig, overrides: Overrides) -> DictConfig:
    """Returns a copy of the composed `files` with the values of `overrides`, but for paths."""
    config = copy.deepcopy(files)
    for override in overrides:
        if is_for_hydra(override) or override.is_path:
            continue
        adds_key = override.prefix.startswith("+")
        try:
            OmegaConf.update(config, override.key, override.config_value, force_add=adds_key)
        except NO_SUCH_KEY as error:
            key = error.full_key if isinstance(override.value, dict) else override.key
            raise _unknown_key(str(key), OmegaConf.to_container(files)) from error
        except (OmegaConfBaseException, ValueError) as error:
            raise PhicapError(f"Cannot set {override}: {first_line(error)}") from error
    return config


def plain_config(files: DictConfig, overrides: Overrides) -> dict[str, Any]:
    """Returns the composed `files` as a dict, with the values of `overrides` and no `${...}`."""
    config = merged(files, overrides)
    with hydra_errors():
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    for section in SECTIONS:
        if not isinstance(values.get(section), dict):
            raise PhicapError(f"{section} is a group of keys. Set one, as in {section}.KEY=VALUE.")
    typed = flatten({override.key: override.value for override in overrides})
    values = with_lm_applied(values, typed)
    paths = overrides.where(lambda override: override.is_path).values()
    # In a sweep over models, a path under `model` is for only those that have its key.
    keys = flatten(values)
    paths = {
        key: path for key, path in paths.items() if key in keys or not key.startswith("model.")
    }
    return with_values(values, paths)


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Rewords Hydra's errors. Its advice for an unknown key, to add it with +, is wrong here."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise PhicapError(f"Unknown {group}={name}.{choices}") from error
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__
        if isinstance(cause, NO_SUCH_KEY):
            raise _unknown_key(str(cause.full_key), BASE_CONFIG) from error
        raise PhicapError(first_line(error)) from error


@contextmanager
def own_hydra(folder: Path | None = None) -> Iterator[Any]:
    """Yields a Hydra of our own. The caller may be a Hydra application, whose own is put aside."""
    start: Any = initialize_config_dir if folder else initialize_config_module
    with _HYDRAS_TURN:
        callers = GlobalHydra.instance().hydra
        GlobalHydra.instance().hydra = None
        try:
            with start(str(folder or CONFIGS), job_name="phicap", version_base="1.3"):
                hydra = GlobalHydra.instance().hydra
                assert hydra
                hydra.config_loader = PresetLoader(hydra.config_loader.get_search_path())
                yield hydra
        finally:
            GlobalHydra.instance().hydra = callers


def _compose(arguments: Sequence[str]) -> DictConfig:
    with own_hydra():
        return compose("config", list(arguments))


def _unknown_key(key: str, config: Any) -> PhicapError:
    known = [*GROUPS, *flatten(config)]
    return unknown_key(key, known, "`phicap train --show-config` lists the keys.")
