"""Reading the configs of earlier releases, by the tables in `configs/migrations.yaml`."""

import copy
from collections.abc import Mapping
from typing import Any

from phicap.utils.settings import read_config

MIGRATIONS = read_config("migrations")
DEFAULTS_VERSION = max(MIGRATIONS["changed_defaults"])


def with_added_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    of_model = MIGRATIONS["added_keys_by_model"].get(str(config["model"].get("name")), {})
    filled = copy.deepcopy(dict(config))
    _fill(filled, MIGRATIONS["added_keys"])
    _fill(filled, of_model)
    return filled


def _fill(config: dict[str, Any], added: Mapping[str, Any]) -> None:
    for key, value in added.items():
        stored = config.setdefault(key, copy.deepcopy(value))
        if isinstance(stored, dict) and isinstance(value, dict):
            _fill(stored, value)


def is_newer_default(key: str, value: object, defaults_version: int) -> bool:
    changes = MIGRATIONS["changed_defaults"].items()
    return any(value in new.get(key, ()) for version, new in changes if version > defaults_version)
