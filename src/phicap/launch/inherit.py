"""With `init_from`, the earlier run's model, encoder and search are the defaults."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phicap.launch.arguments import PATH_KEYS, take_paths
from phicap.launch.overrides import SEARCH_PATH, compose_config
from phicap.utils.settings import flatten

# Half that from scratch, which would soon undo what the earlier run has learnt.
FINE_TUNING = {"train.learning_rate": 0.002}
NOT_INHERITED = (
    *("model.name", "encoder.hub", "encoder.train", "model.swell.reuse"),
    "model.max_phrase_length",  # It would cut the new captions' phrases.
)
RERANKERS = ("search.consensus", "search.open_vocabulary")
FIRST_TO_INHERIT_SEARCH = 6  # A `defaults_version`.

log = logging.getLogger(__name__)


def with_inherited(overrides: Sequence[str]) -> list[str]:
    """`overrides`, after those that make the config like the earlier run's."""
    paths, rest = take_paths(overrides)
    if not (init_from := paths.get("init_from")):
        return list(overrides)

    from phicap.pipelines.config import Config
    from phicap.pipelines.fine_tuning import earlier_run

    begun = _begun_without_attention(paths.get("run_dir")) if init_from == "bundled" else None
    earlier = Config.parse(begun or earlier_run(init_from).config())
    given = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    parts = {"model": earlier.model.name, "encoder": earlier.encoder.kind}
    groups = [f"{group}={name}" for group, name in parts.items()]
    # The data set and the preset change defaults too. Of a sweep's choices, the first is taken.
    chosen = [x.partition(",")[0] for x in rest if x.partition("=")[0] in ("data", "experiment")]
    chosen += [x for x in rest if x.startswith(f"{SEARCH_PATH}=")]
    defaults = flatten(compose_config([*chosen, *groups]))
    alike = tuple(f"{group}." for group, name in parts.items() if given.get(group, name) == name)
    alike += ("text.keep_",)
    if "model." in alike and not _begun_with_own_search(paths.get("run_dir")):
        alike += ("search.",)
    values = {
        key: value
        for key, value in flatten(earlier.stored()).items()
        if key.startswith(alike) and key not in NOT_INHERITED
        if defaults.get(key, value) not in (value, "auto")
    }
    if given.get("encoder.train", "null") != "null" and values.keys() & RERANKERS:
        log.info("With encoder.train, consensus and the noun bank are left behind.")
        values = {key: value for key, value in values.items() if key not in RERANKERS}
    # A file of features has no patches, and its photos need not be here.
    from_file = init_from == "bundled" and paths.get("data.features")
    if from_file and "model.attention" not in given and values.pop("model.attention", False):
        log.info("With data.features there is no attention. model.attention=true asks for it.")
    added = groups + [
        f"{key}={value if key in PATH_KEYS else json.dumps(value)}"
        for key, value in (values | FINE_TUNING).items()
    ]
    added = [override for override in added if override.partition("=")[0] not in given]
    log.info("To go on from %s: %s.", init_from, " ".join(added) or "nothing is added")
    return [*added, *overrides]


def _begun_with_own_search(run_dir: str | None) -> bool:
    """Says whether a stored run lies there that did not take its parent's search.

    The command that began it must still resume it.
    """
    from phicap.runs.folder import RunFolder

    folders = [RunFolder(Path(run_dir, job)) for job in ("", "0") if run_dir]
    versions = [x.record().get("defaults_version", 1) for x in folders if x.started]
    return any(version < FIRST_TO_INHERIT_SEARCH for version in versions)


def _begun_without_attention(run_dir: str | None) -> dict[str, Any] | None:
    """The config of a run there, if it began from the bundled model of a release without attention.

    Its command must still resume it, and so must not take on the present bundled model's keys.
    """
    from phicap.runs.folder import RunFolder

    for folder in (RunFolder(Path(run_dir, job)) for job in ("", "0") if run_dir):
        if folder.started and (config := folder.config())["init_from"] == "bundled":
            return None if "attention" in folder.written_config()["model"] else config
    return None
