"""With `init_from`, the earlier run's model, encoder and search are the defaults."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phicap.launch.arguments import REUSE_KEYS, Overrides
from phicap.launch.overrides import SEARCH_PATH, config_with
from phicap.utils.settings import flatten

if TYPE_CHECKING:
    from phicap.pipelines.config import Config

# The rate of training from scratch would soon undo what the earlier run has learnt.
RATE = "train.learning_rate"
SHARE_OF_RATE = 0.5
HIGHEST_RATE = 0.002
NOT_INHERITED = (
    "model.name",
    "encoder.hub",
    "encoder.train",
    REUSE_KEYS,  # The earlier run holds its own copy of what it reused.
    "model.max_phrase_length",  # It would cut the new captions' phrases.
)
RERANKERS = ("search.consensus", "search.open_vocabulary")

log = logging.getLogger(__name__)


def with_inherited(overrides: Overrides) -> Overrides:
    """Returns `overrides`, after those that make the config like the earlier run's."""
    init_from = overrides.get("init_from")
    if not init_from:
        return overrides

    from phicap.pipelines.config import Config

    earlier = Config.parse(_parents_config(init_from, overrides.get("run_dir")))
    groups = Overrides.of({"model": earlier.model.name, "encoder": earlier.encoder.kind})
    # The data set and the preset change defaults too.
    presets = overrides.where(lambda override: override.key in ("data", "experiment", SEARCH_PATH))
    defaults = flatten(config_with(presets.first_of_sweep() + groups + _lm_of(earlier)))

    values = _inherited_values(earlier, overrides, defaults)
    if overrides.get("model", earlier.model.name) == earlier.model.name:
        values |= _lm_of(earlier).values()
    values[RATE] = min(SHARE_OF_RATE * defaults[RATE], HIGHEST_RATE)
    inherited = groups + Overrides.of(values)
    added = inherited.where(lambda override: override.key not in overrides)
    log.info("To go on from %s: %s.", init_from, " ".join(added.arguments()) or "nothing is added")
    return added + overrides


def as_typed(job: Overrides, typed: Overrides) -> Overrides:
    """Returns those of a sweep job's overrides whose keys the user typed, and no inherited one."""
    keys = {override.key for override in typed} | {"run_dir"}
    return job.where(lambda override: override.key in keys)


def _parents_config(init_from: str, run_dir: str | None) -> dict[str, Any]:
    """A run whose parent is no longer shipped has taken over all that matters of its config."""
    from phicap.pipelines.fine_tuning import earlier_run, has_lost_parent
    from phicap.runs.folder import RunFolder

    for folder in (RunFolder(Path(run_dir)), RunFolder(Path(run_dir, "0"))) if run_dir else ():
        if folder.started and has_lost_parent(folder, init_from):
            return folder.config()
    return earlier_run(init_from).config()


def _lm_of(earlier: "Config") -> Overrides:
    """Returns the earlier run's `model.lm`, if it has one. Some defaults depend on that."""
    lm = getattr(earlier.model, "lm", None)
    return Overrides.of({"model.lm": lm} if lm else {})


def _inherited_values(
    earlier: "Config", given: Overrides, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the earlier run's values that differ from the defaults, in the parts that stay."""
    from phicap.pipelines.sizing import sized_settings

    by_size = sized_settings(0, 0)  # Where these are `auto`, the new data decide.
    prefixes = ["text.keep_"]
    if given.get("model", earlier.model.name) == earlier.model.name:
        prefixes += ["model.", "search."]
    if given.get("encoder", earlier.encoder.kind) == earlier.encoder.kind:
        prefixes.append("encoder.")
    values = {
        key: value
        for key, value in flatten(earlier.stored()).items()
        if key.startswith(tuple(prefixes)) and _is_inherited(key)
        if defaults.get(key, value) != value and not (key in by_size and defaults[key] == "auto")
    }
    if given.get("encoder.train") is not None and values.keys() & RERANKERS:
        log.info("With encoder.train, consensus and the noun bank are left behind.")
        return {key: value for key, value in values.items() if key not in RERANKERS}
    return values


def _is_inherited(key: str) -> bool:
    return not any(fnmatchcase(key, pattern) for pattern in NOT_INHERITED)
