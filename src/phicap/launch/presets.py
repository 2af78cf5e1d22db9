"""Reads the `for_models` section, in which a data set or a preset has keys for some models only.

    for_models:
      any:             # every model gets those of these keys that it has
        model: {label_smoothing: 0.1}
      flat, phi_lstm:  # these two, and their subclasses
        model: {attention: true}

The entries apply in their order, right after the rest of their file. So a later file wins over
them, as a preset does over a data set, and so does what the user types.
"""

from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra.core.default_element import ResultDefault
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from phicap.errors import PhicapError, first_line
from phicap.launch.plugin_configs import family_of
from phicap.launch.with_lm import drop_overridden
from phicap.utils.settings import flatten, with_values

FOR_MODELS = "for_models"
ANY_MODEL = "any"


class Entry(NamedTuple):
    """One entry of `for_models`."""

    models: set[str]
    values: dict[str, Any]


class PresetLoader(ConfigLoaderImpl):
    """Hydra's loader, which also merges each file's entries for the chosen model.

    Hydra has no public hook between two files, so this overrides the method that merges them.
    """

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        model_names = _chosen_model_and_family(defaults)
        config = OmegaConf.create()
        for default in defaults:
            file = super()._compose_config_from_defaults_list([default], repo)
            entries = _take_entries(file, str(default.config_path), repo)
            _merge(config, file, default)
            for entry in entries:
                if ANY_MODEL in entry.models:
                    _merge(config, _known_values(entry.values, config), default)
                elif entry.models & model_names:
                    _merge(config, entry.values, default)
        return config


def _chosen_model_and_family(defaults: list[ResultDefault]) -> set[str]:
    """Returns the names under which the chosen model gets keys: its own, and its family's."""
    for default in defaults:
        group, _, name = str(default.config_path).partition("/")
        is_included_by_a_model = str(default.parent).startswith("model/")
        if group == "model" and not is_included_by_a_model:
            return {name, family_of(name) or name}
    return set()


def _take_entries(file: DictConfig, path: str, repo: IConfigRepository) -> list[Entry]:
    """Removes `for_models` from the file that was read from `path`, and returns its entries."""
    if FOR_MODELS not in file:
        return []
    written: Any = OmegaConf.to_container(file)
    section = written[FOR_MODELS] or {}
    del file[FOR_MODELS]
    if not isinstance(section, dict) or not all(isinstance(x, dict) for x in section.values()):
        raise PhicapError(
            f"In {path}, {FOR_MODELS} must give keys to each name, as in "
            "`flat: {model: {width: 64}}`."
        )
    choices = [ANY_MODEL, *repo.get_group_options("model")]
    entries = []
    for heading, values in section.items():
        models = {name.strip() for name in str(heading).split(",")}
        if unknown := sorted(models.difference(choices)):
            raise PhicapError(
                f"In {path}, {FOR_MODELS} names the unknown model {unknown[0]}. "
                f"Choose from: {', '.join(choices)}."
            )
        entries.append(Entry(models, values))
    return entries


def _merge(config: DictConfig, values: DictConfig | dict[str, Any], file: ResultDefault) -> None:
    """Merges a file's values into `config`. They are not used again, and so need no slow copy."""
    drop_overridden(config, values)
    try:
        with flag_override(config, "no_deepcopy_set_nodes", True):
            config.merge_with(values)
    except OmegaConfBaseException as error:
        raise PhicapError(f"In {file.config_path}: {first_line(error)}") from error


def _known_values(values: dict[str, Any], config: DictConfig) -> dict[str, Any]:
    """Returns those of `values` whose keys the config has."""
    current: Any = OmegaConf.to_container(config)
    keys = flatten(current)
    return with_values({}, {key: value for key, value in flatten(values).items() if key in keys})
