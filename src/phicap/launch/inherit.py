"""With `init_from`, the earlier run's model, encoder and search are the defaults."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phicap.launch.arguments import PATH_KEYS, take_paths
from phicap.launch.overrides import SEARCH_PATH, compose_config
from phicap.utils.settings import flatten

if TYPE_CHECKING:
    from phicap.pipelines.config import Config

# The rate of training from scratch would soon undo what the earlier run has learnt.
RATE, SHARE_OF_RATE, HIGHEST_RATE = "train.learning_rate", 0.5, 0.002
NOT_INHERITED = (
    *("model.name", "encoder.hub", "encoder.train", "model.swell.reuse"),
    "model.max_phrase_length",  # It would cut the new captions' phrases.
)
RERANKERS = ("search.consensus", "search.open_vocabulary")

log = logging.getLogger(__name__)


def with_inherited(overrides: Sequence[str]) -> list[str]:
    """Returns `overrides`, after those that make the config like the earlier run's."""
    paths, rest = take_paths(overrides)
    init_from = paths.get("init_from")
    if not init_from:
        return list(overrides)

    from phicap.pipelines.config import Config

    earlier = Config.parse(_parents_config(init_from, paths.get("run_dir")))
    given = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    groups = [f"model={earlier.model.name}", f"encoder={earlier.encoder.kind}"]
    # The data set and the preset change defaults too. Of a sweep's choices, the first is taken.
    presets = ("data=", "experiment=")
    chosen = [override.partition(",")[0] for override in rest if override.startswith(presets)]
    chosen += [override for override in rest if override.startswith(f"{SEARCH_PATH}=")]
    defaults = flatten(compose_config([*chosen, *groups]))

    values = _inherited_values(earlier, given, defaults)
    values[RATE] = min(SHARE_OF_RATE * defaults[RATE], HIGHEST_RATE)
    added = groups + [
        f"{key}={value if key in PATH_KEYS else json.dumps(value)}" for key, value in values.items()
    ]
    added = [override for override in added if override.partition("=")[0] not in given]
    log.info("To go on from %s: %s.", init_from, " ".join(added) or "nothing is added")
    return [*added, *overrides]


def as_typed(job: Sequence[str], typed: Sequence[str]) -> list[str]:
    """Returns those of a sweep job's overrides whose keys the user typed, and no inherited one."""
    keys = {override.lstrip("+").partition("=")[0] for override in typed} | {"run_dir"}
    return [override for override in job if override.lstrip("+").partition("=")[0] in keys]


def _parents_config(init_from: str, run_dir: str | None) -> dict[str, Any]:
    """A run whose parent is no longer shipped has taken over all that matters of its config."""
    from phicap.pipelines.fine_tuning import earlier_run
    from phicap.runs.folder import RunFolder
    from phicap.runs.upgrade import REMOVED_MODELS

    if run_dir and init_from in REMOVED_MODELS:
        for folder in (RunFolder(Path(run_dir)), RunFolder(Path(run_dir, "0"))):
            if folder.started:
                return folder.config()
    return earlier_run(init_from).config()


def _inherited_values(
    earlier: "Config", given: Mapping[str, str], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the earlier run's values that differ from the defaults, in the parts that stay."""
    prefixes = ["text.keep_"]
    if given.get("model", earlier.model.name) == earlier.model.name:
        prefixes += ["model.", "search."]
    if given.get("encoder", earlier.encoder.kind) == earlier.encoder.kind:
        prefixes.append("encoder.")
    values = {
        key: value
        for key, value in flatten(earlier.stored()).items()
        if key.startswith(tuple(prefixes)) and key not in NOT_INHERITED
        if defaults.get(key, value) not in (value, "auto")
    }
    if given.get("encoder.train", "null") != "null" and values.keys() & RERANKERS:
        log.info("With encoder.train, consensus and the noun bank are left behind.")
        return {key: value for key, value in values.items() if key not in RERANKERS}
    return values
