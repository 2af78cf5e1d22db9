"""The `data.*` and `results.*` keys that `score`, `compare` and `check` take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phicap.data.references import References
from phicap.data.results import ResultsKeys
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.launch.arguments import override_values
from phicap.utils.settings import parse_settings, unknown_key


def take_results_keys(overrides: Sequence[str]) -> tuple[ResultsKeys, list[str]]:
    """Returns the keys that say how to read a results file, and the other overrides."""
    own = [text for text in overrides if text.startswith("results.")]
    values = {key.removeprefix("results."): x for key, x in override_values(own).items()}
    return parse_settings(ResultsKeys, values, "results"), [x for x in overrides if x not in own]


def data_keys(overrides: Sequence[str]) -> dict[str, Any]:
    """By their names within `data`. A choice of data set is not among them."""
    known = [f"data.{key}" for key in DataSettings.model_fields if key not in ("name", "scenes")]
    values = override_values(overrides)
    for key in values:
        if key not in ("data", *known) and not key.startswith("data.scenes."):
            raise unknown_key(key, known, "Only data=, data.* and results.* go with this command.")
    return {key.removeprefix("data."): value for key, value in values.items() if key in known}


def named_references(file: Path | None, overrides: Sequence[str]) -> References | None:
    """None if neither a file nor a data set is named."""
    keys, names_a_set = data_keys(overrides), any(x.startswith("data=") for x in overrides)
    if file and (names_a_set or "root" in keys or ("captions" in keys and not file.is_dir())):
        raise PhicapError(
            "--references and data=, data.root or data.captions name two things. Drop one."
        )
    if file:
        return References.read(file, keys)
    if not (names_a_set or keys.keys() & {"root", "captions"}):
        return None
    from phicap.launch.overrides import compose_config

    config = compose_config(["data=custom", *overrides])
    return References.of(parse_settings(DataSettings, config["data"], "data"))
