"""The config of a run that goes on: what it has stored, plus the keys that the user typed."""

import logging
import shlex
from collections.abc import Mapping
from typing import Any

from phicap.launch.arguments import Override, Overrides, split_argument
from phicap.pipelines.config import Config
from phicap.runs.folder import RunFolder
from phicap.utils.settings import flatten, with_values

# These belong to a job, and not to its run, so a stored value says nothing of the next job.
OF_THE_JOB = ("run_dir", "device", "train.workers")

log = logging.getLogger(__name__)


def with_stored_config(config: Config, typed: Overrides) -> Config:
    """Returns `config`, unless `run_dir` holds a run that the command may go on with."""
    if not config.run_dir:
        return config
    folder = RunFolder(config.run_dir)
    if not _can_go_on(folder):
        return config if "data.version" in typed else _with_its_sweeps_splits(config, folder)
    stored = Config.parse(folder.config())
    if _chooses_otherwise(typed, config, stored, folder):
        return config

    asked = flatten(config.model_dump())
    changes = {key: value for key, value in asked.items() if key in typed or key in OF_THE_JOB}
    changes |= {key: "auto" for key in config.automatic if key in typed}
    _say_what_is_kept(folder, config, stored, changes)
    return Config.parse(with_values(stored.model_dump(), changes))


def _can_go_on(folder: RunFolder) -> bool:
    """A run that diverged needs other settings, so its own are not kept."""
    if not folder.started:
        return False
    return folder.has_model or bool(folder.checkpoints() and not folder.record().get("diverged"))


def _chooses_otherwise(typed: Overrides, asked: Config, stored: Config, folder: RunFolder) -> bool:
    """Says whether the command names another data set, part or experiment than the run has."""
    names = {
        "data": (asked.data.name, stored.data.name),
        "model": (asked.model.name, stored.model.name),
        "encoder": (asked.encoder.kind, stored.encoder.kind),
        "chunker": (asked.chunker.name, stored.chunker.name),
    }
    if any(group in typed and new != old for group, (new, old) in names.items()):
        return True
    commands = [start["command"] for start in folder.record().get("starts", [])]
    if "experiment" not in typed or not commands:
        return False
    return typed.get("experiment") not in map(_experiment_of, commands)


def _experiment_of(command: str) -> Any:
    """Returns the preset that a recorded command chose, or None. The config does not name it."""
    for argument in reversed(shlex.split(command)):
        _, key, text = split_argument(argument)
        if key == "experiment" and text:
            return Override.parse(argument).value
    return None


def _say_what_is_kept(
    folder: RunFolder, asked: Config, stored: Config, changes: Mapping[str, Any]
) -> None:
    defaults = flatten(asked.stored())
    kept = [
        f"{key}={value}"
        for key, value in flatten(stored.stored()).items()
        if key not in changes and key not in asked.automatic and defaults.get(key, value) != value
    ]
    if kept:
        log.info("%s keeps its own %s.", folder.path, " ".join(kept))


def _with_its_sweeps_splits(config: Config, folder: RunFolder) -> Config:
    """A job that is added to a sweep must split the data by the same rules as the first job."""
    first = RunFolder(folder.path.parent / "0")
    if not (folder.path.name.isdigit() and first != folder and first.has_model):
        return config
    data = config.data.model_copy(update={"version": first.config()["data"]["version"]})
    return config.model_copy(update={"data": data})
