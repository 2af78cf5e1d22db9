"""Applies the `with_lm` section, whose keys hold only if the finished config has a `model.lm`.

    with_lm:
      train: {learning_rate: 0.001}

Swell-shrink has one, since a pretrained shrink needs other defaults than the LSTM. A key there
wins over its own file and earlier ones. A later file wins over it, and so does what is typed.
"""

from collections.abc import Container, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from phicap.utils.settings import flatten, with_values

WITH_LM = "with_lm"


def drop_overridden(config: DictConfig, later: DictConfig | dict[str, Any]) -> None:
    """Removes from the config's `with_lm` the keys that a `later` file's values set."""
    if WITH_LM not in config:
        return
    section: Any = OmegaConf.to_container(config[WITH_LM])
    values: Any = OmegaConf.to_container(later) if isinstance(later, DictConfig) else later
    config[WITH_LM] = with_values({}, _without(section, flatten(values)))


def with_lm_applied(values: Mapping[str, Any], typed: Container[str] = ()) -> dict[str, Any]:
    """Returns the config without the section. With a `model.lm`, it sets the keys not `typed`."""
    config = dict(values)
    section = config.pop(WITH_LM, {})
    if not flatten(config).get("model.lm"):
        return config
    return with_values(config, _without(section, typed))


def _without(section: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in flatten(section).items() if key not in keys}
