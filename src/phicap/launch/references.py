"""Reads the `data.*` and `results.*` keys that `score`, `compare` and `check` take."""

from pathlib import Path
from typing import Any

from phicap.data.references import References
from phicap.data.results import ResultsKeys
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.launch.arguments import Overrides
from phicap.utils.settings import parse_settings, unknown_key


def take_results_keys(overrides: Overrides) -> tuple[ResultsKeys, Overrides]:
    """Returns the keys that say how to read a results file, and the other overrides."""
    for_results = overrides.where(lambda override: override.key.startswith("results."))
    others = overrides.where(lambda override: not override.key.startswith("results."))
    values = {key.removeprefix("results."): value for key, value in for_results.values().items()}
    return parse_settings(ResultsKeys, values, "results"), others


def data_keys(overrides: Overrides) -> dict[str, Any]:
    """Returns the `data.*` overrides by their names within `data`, without the choice of set."""
    known = [f"data.{key}" for key in DataSettings.model_fields if key not in ("name", "scenes")]
    values = overrides.values()
    for key in values:
        if key not in ("data", *known) and not key.startswith("data.scenes."):
            raise unknown_key(key, known, "Only data=, data.* and results.* go with this command.")
    return {key.removeprefix("data."): value for key, value in values.items() if key in known}


def named_references(file: Path | None, overrides: Overrides) -> References | None:
    """Returns the references of the file or data set that is named, or None if neither is."""
    keys = data_keys(overrides)
    names_a_set = "data" in overrides
    if file and (names_a_set or "root" in keys or ("captions" in keys and not file.is_dir())):
        raise PhicapError(
            "--references and data=, data.root or data.captions name two things. Drop one."
        )
    if file:
        return References.read(file, keys)
    if not (names_a_set or keys.keys() & {"root", "captions"}):
        return None
    from phicap.launch.overrides import config_with

    config = config_with(Overrides.of({"data": "custom"}) + overrides)
    return References.of(parse_settings(DataSettings, config["data"], "data"))
