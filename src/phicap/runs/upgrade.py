"""Reading what earlier releases have stored. `configs/migrations.yaml` has the tables."""

import copy
from collections.abc import Mapping
from typing import Any

from phicap.utils.settings import read_config

MIGRATIONS = read_config("migrations")
REMOVED_MODELS = {"bundled": "c796488"}
"""A stored run may name one of these as `init_from`. Each has the last commit that shipped it."""


def with_added_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Fills in the keys that a stored config lacks, with values that keep the run as it was."""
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
