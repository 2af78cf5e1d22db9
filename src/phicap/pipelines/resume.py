"""What a job may do with the run folder that it is given: begin, go on, or nothing."""

import logging
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from phicap.errors import PhicapError
from phicap.inputs.identity import EncoderIdentity
from phicap.pipelines.config import Config
from phicap.pipelines.fingerprints import telling
from phicap.runs.checkpoint import require_whole_checkpoints
from phicap.runs.folder import CONFIG, PLACE_KEYS, RECORD, RESUME, SELF_CRITICAL, RunFolder
from phicap.text.vocabulary import Vocabulary
from phicap.utils.settings import flatten

EPOCHS, CRITICAL_EPOCHS = "train.epochs", f"{SELF_CRITICAL}.epochs"
# With any of these changed, the numbers are rounded or drawn otherwise.
ARITHMETIC = ("device", "precision", "ranks", "threads", "versions")

log = logging.getLogger(__name__)


class Plan(Enum):
    BEGIN = auto()
    RESUME = auto()
    DONE = auto()


def plan_for(folder: RunFolder, config: Config) -> Plan:
    """Returns what to do, and refuses a folder whose files this run would overwrite."""
    if not folder.started:
        _require_free(folder)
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
    differences = [f"  {key}: {stored.get(key)} there, {asked.get(key)} now" for key in keys]
    raise _refusal(folder, differences, epochs, longer)


def _require_free(folder: RunFolder) -> None:
    if not folder.vacant:
        raise PhicapError(
            f"run_dir={folder.path} is not a run, and training would overwrite what is there. "
            "Choose another run_dir."
        )
    if inside := next(folder.path.glob(f"*/{RECORD}"), None):
        raise PhicapError(
            f"run_dir={folder.path} holds other runs, such as {inside.parent}, which a run there "
            "would hide. Choose another run_dir, or add -m to go on with a sweep."
        )


def _refusal(folder: RunFolder, differences: list[str], epochs: str, longer: bool) -> PhicapError:
    """`epochs` is the key that may grow, and `longer` says whether nothing else was asked for."""
    finished = folder.has_model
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
    kind = "a finished" if finished else "an unfinished"
    return PhicapError(
        "\n".join([f"{folder.path} holds {kind} run with another {CONFIG}:", *differences, fix])
    )


def _differences(folder: RunFolder, asked: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns the folder's config, and the keys in which it differs from `asked`."""
    stored = flatten(Config.parse(folder.config()).stored())
    keys = (key for key in {**stored, **asked} if key not in PLACE_KEYS)
    return stored, [key for key in keys if stored.get(key) != asked.get(key)]


def open_run(
    folder: RunFolder,
    plan: Plan,
    config: Mapping[str, Any],
    vocabulary: Vocabulary,
    encoder: EncoderIdentity,
    read: Mapping[str, Any],
    start: Mapping[str, Any],
) -> None:
    """Begins a run, or checks that a begun one is given what it had.

    `read` has the record's entries on the inputs and plug-ins, and `start` describes this job.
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
        digests = record.get("inputs", {}).get(split, {})
        for kind, had in telling(digests, bool(config["data"].get("scenes"))).items():
            has = read["inputs"][split].get(kind)
            changed[f"content of the {split} split's {kind}"] = had != has
    changed["content of data.text"] = record.get("text") != read["text"]
    changed["vocabulary"] = folder.vocabulary().words != vocabulary.words
    changed["encoder"] = not folder.encoder().same_as(encoder)
    if what := next((name for name, differs in changed.items() if differs), None):
        raise PhicapError(
            f"The {what} has changed since {folder.path} began, so it cannot go on. "
            "Put that back, or choose another run_dir."
        )
    require_whole_checkpoints(folder)  # A damaged one is refused before anything is written.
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
    """Marks a run as finished. If that is cut short, the same command does it again."""
    folder.note(finished=True, **entries)
    if (extended := folder.extension.path / CONFIG).exists():
        folder.write_config(config)
        extended.unlink()


def note_divergence(folder: RunFolder) -> None:
    """Lets the folder take other settings for the stage that diverged."""
    critical = folder.checkpoint(SELF_CRITICAL)
    if SELF_CRITICAL not in folder.record():
        critical.unlink(missing_ok=True)
    folder.note(diverged=True)
