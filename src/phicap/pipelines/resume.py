"""What a job may do with the run folder that it is given: begin, go on, or nothing."""

import logging
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from phicap.errors import PhicapError
from phicap.inputs.identity import EncoderIdentity
from phicap.pipelines.config import Config
from phicap.runs.checkpoint import Checkpoint
from phicap.runs.folder import CONFIG, PLACE_KEYS, RESUME, SELF_CRITICAL, RunFolder
from phicap.runs.migrations import MIGRATIONS, is_newer_default
from phicap.text.vocabulary import Vocabulary
from phicap.utils.settings import flatten, with_values

EPOCHS, CRITICAL_EPOCHS = "train.epochs", f"{SELF_CRITICAL}.epochs"
# With any of these changed, the numbers are rounded or drawn otherwise.
ARITHMETIC = ("device", "precision", "ranks", "threads", "versions")

log = logging.getLogger(__name__)


class Plan(Enum):
    BEGIN = auto()
    RESUME = auto()
    DONE = auto()


def with_earlier_defaults(config: Config, command: Sequence[str]) -> Config:
    """If `run_dir` holds a run of an earlier release, the command that began it still means it."""
    folder = RunFolder(config.run_dir) if config.run_dir else None
    if not (folder and folder.started and (folder.has_model or folder.checkpoints())):
        return config
    stored = flatten(Config.parse(folder.config()).stored())
    asked, began_with = flatten(config.model_dump()), folder.record().get("defaults_version", 1)
    asked |= dict.fromkeys(config.automatic, "auto")
    typed = {argument.lstrip("+").partition("=")[0] for argument in command}
    kept = {
        key: stored[key]
        for key, value in asked.items()
        if key not in typed and stored.get(key, value) != value
        if is_newer_default(key, value, began_with)
    }
    if not kept:
        return config
    log.info("%s keeps its own %s.", folder.path, " ".join(f"{x}={kept[x]}" for x in sorted(kept)))
    earlier = Config.parse(with_values(config.model_dump(), kept))
    automatic = tuple(key for key in config.automatic if key not in kept)
    return earlier.model_copy(update={"automatic": automatic})


def plan_for(folder: RunFolder, config: Config) -> Plan:
    """Refuses a folder whose files this run would overwrite."""
    if not folder.started and not folder.vacant:
        raise PhicapError(
            f"run_dir={folder.path} is not a run, and training would overwrite what is there. "
            "Choose another run_dir."
        )
    finished = folder.has_model
    if not finished and not (folder.started and folder.checkpoints()):
        return Plan.BEGIN
    asked = flatten(config.stored())
    stored, keys = _differences(folder, asked)
    if folder.finished and not keys:
        log.info("%s is done already, with this config. Nothing was changed.", folder.path)
        return Plan.DONE
    if (folder.extension.path / CONFIG).exists():  # The checkpoints may be that far.
        stored, keys = _differences(folder.extension, asked)
    # Only the stage that a run has reached can be lengthened. One that is yet to come is free.
    criticised = folder.checkpoint(SELF_CRITICAL).exists() or SELF_CRITICAL in folder.record()
    epochs = CRITICAL_EPOCHS if criticised else EPOCHS
    fixed = keys if criticised else [x for x in keys if not x.startswith(f"{SELF_CRITICAL}.")]
    longer = fixed in ([], [epochs]) and asked[epochs] >= stored[epochs]
    last = folder.checkpoint(SELF_CRITICAL if criticised else "model")
    if longer and (not finished or last.exists()):
        return Plan.RESUME
    if folder.record().get("diverged") and not finished:
        return Plan.BEGIN
    if longer:
        fix = (
            "It has no checkpoint to go on from. Fine-tune it into another run_dir: init_from=RUN."
        )
    elif finished:
        fix = (
            f"A finished run is never overwritten: only {epochs} may grow. Choose another run_dir."
        )
    else:
        fix = (
            f"To go on, only {epochs} may grow. Otherwise choose another run_dir, or delete "
            f"{folder.path / RESUME} to start afresh."
        )
    lines = [f"  {key}: {stored.get(key)} there, {asked.get(key)} now" for key in keys]
    kind = "a finished" if finished else "an unfinished"
    raise PhicapError(
        "\n".join([f"{folder.path} holds {kind} run with another {CONFIG}:", *lines, fix])
    )


def _differences(folder: RunFolder, asked: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The folder's config, and the keys in which it differs."""
    stored = flatten(Config.parse(folder.config()).stored())
    free = {*PLACE_KEYS, *({*MIGRATIONS["free_keys"]} - flatten(folder.written_config()).keys())}
    return stored, [
        x for x in {**stored, **asked} if stored.get(x) != asked.get(x) and x not in free
    ]


def open_run(
    folder: RunFolder,
    plan: Plan,
    config: Mapping[str, Any],
    vocabulary: Vocabulary,
    encoder: EncoderIdentity,
    read: Mapping[str, Any],
    start: Mapping[str, Any],
) -> None:
    """`read` has the record's entries on the inputs and plug-ins, and `start` describes this job.

    A finished run keeps its config, and stays finished, until `close_run`.
    """
    if plan is Plan.BEGIN:
        if folder.started:
            log.info("%s holds an unfinished run that cannot go on. It starts afresh.", folder.path)
        folder.start(config, vocabulary, encoder)
        folder.note(**read, starts=[start])
        return
    record = folder.record()
    changed = {}
    for split in ("train", "val"):
        changed[f"{split} split"] = record.get("data", {}).get(split) != read["data"][split]
        for kind, had in record.get("inputs", {}).get(split, {}).items():
            changed[f"content of the {split} split's {kind}"] = had != read["inputs"][split].get(
                kind
            )
    changed["content of data.text"] = record.get("text") != read["text"]
    changed["vocabulary"] = folder.vocabulary().words != vocabulary.words
    changed["encoder"] = not folder.encoder().same_as(encoder)
    if what := next((name for name, differs in changed.items() if differs), None):
        raise PhicapError(
            f"The {what} has changed since {folder.path} began, so it cannot go on. "
            "Put that back, or choose another run_dir."
        )
    for path in folder.checkpoints():
        Checkpoint.read(folder, path.stem)  # A damaged one is refused before anything is written.
    starts = record.get("starts", [])
    if other := [key for key in ARITHMETIC if starts and starts[-1].get(key) != start[key]]:
        log.info(
            "This job differs from the last in: %s. It goes on, but not to the very weights of "
            "an unbroken run.",
            ", ".join(other),
        )
    folder.note(diverged=False, starts=[*starts, start])
    (folder.extension if folder.has_model else folder).write_config(config)


def close_run(folder: RunFolder, config: Mapping[str, Any], **entries: Any) -> None:
    """After the new weights are written. If it is cut short, the same command does it again."""
    folder.note(finished=True, **entries)
    if (extended := folder.extension.path / CONFIG).exists():
        folder.write_config(config)
        extended.unlink()


def note_divergence(folder: RunFolder) -> None:
    """There is nothing to go on with in that stage, so the folder takes other settings for it."""
    critical = folder.checkpoint(SELF_CRITICAL)
    if SELF_CRITICAL not in folder.record():
        critical.unlink(missing_ok=True)
    folder.note(diverged=True)
