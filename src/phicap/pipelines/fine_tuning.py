"""Starting from an earlier run's weights: `init_from`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phicap.data.captions import CaptionSet
from phicap.errors import PhicapError
from phicap.inference.trained import TrainedRun, stored_config
from phicap.inputs.identity import EncoderIdentity
from phicap.metrics import few_images
from phicap.metrics.scores import Scorer
from phicap.models.registry import class_of, parse_model
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import OVERRIDABLE, caption_split
from phicap.pipelines.fingerprints import Fingerprints
from phicap.runs.finding import run_path
from phicap.runs.folder import PARENTS_REGRESSION, REGRESSION, RunFolder
from phicap.runs.shipped import EVERYDAY, SHIPPED
from phicap.runs.upgrade import REMOVED_MODELS
from phicap.utils import ranks
from phicap.utils.files import write_bytes
from phicap.utils.settings import flatten

log = logging.getLogger(__name__)


def parent_of(config: Config) -> RunFolder | None:
    """Returns the run whose weights a job starts from, if there is one."""
    if not config.init_from or outlived_parent(config):
        return None
    return earlier_run(config.init_from)


def outlived_parent(config: Config) -> RunFolder | None:
    """Returns the run in `run_dir` if it began from a model that is no longer shipped.

    It can go on without that model, as its checkpoint has all its weights.
    """
    if not (config.run_dir and config.init_from):
        return None
    folder = RunFolder(config.run_dir)
    has_weights = folder.checkpoint("model").exists()
    return folder if has_weights and has_lost_parent(folder, config.init_from) else None


def has_lost_parent(run: RunFolder, init_from: str | Path) -> bool:
    """Says whether a begun run's parent has been removed, or replaced under the same name."""
    if init_from in REMOVED_MODELS:
        return True
    if init_from not in SHIPPED or run.config()["init_from"] != init_from:
        return False
    # A fine-tuned run's vocabulary starts with its parent's.
    words = RunFolder(run_path(init_from)).vocabulary().words
    return run.vocabulary().words[: len(words)] != words


def earlier_run(init_from: str | Path) -> RunFolder:
    """Returns the folder of the model that `init_from` names, if that can be fine-tuned."""
    folder = RunFolder(run_path(init_from))
    folder.require_finished()
    folder = folder.kept
    stored_config(folder)  # Names the file, if it is damaged.
    if folder.members() != [folder] and folder.path != EVERYDAY:  # It gives its first member.
        raise PhicapError(f"init_from={init_from} is an ensemble. Fine-tune its runs one by one.")
    return folder


def require_alike(earlier: RunFolder, config: Config, identity: EncoderIdentity) -> None:
    model, _ = parse_model(earlier.config())
    if model.name != config.model.name:
        raise PhicapError(f"init_from={config.init_from} is model={model.name}. Choose that model.")
    if class_of(model) is not class_of(config.model):
        raise PhicapError(
            f"init_from={config.init_from} has the other kind of shrink. "
            "Leave model.lm as it is in its config.yaml."
        )
    if not (stored := earlier.encoder()).same_as(identity):
        raise PhicapError(
            f"init_from={config.init_from} reads {stored.width:,} features of {stored.name} "
            f"(weights {stored.checksum}), and this run {identity.width:,} of {identity.name} "
            f"({identity.checksum}). Choose its encoder and weights."
        )


def calibrated_consensus(parent: RunFolder, config: Config) -> Path | None:
    """Returns the consensus on which the parent's confidence rests, if the new run can keep it."""
    if not (config.search.open_vocabulary and parent.record().get("calibration")):
        return None
    files = parent.path / PARENTS_REGRESSION, parent.path / REGRESSION
    return next(filter(Path.exists, files), None)


def keep_parents_consensus(parent: RunFolder, config: Config, folder: RunFolder) -> None:
    """The run gets a copy, so that it captions alike when its parent has changed or gone."""
    if file := calibrated_consensus(parent, config):
        ranks.on_first(lambda: write_bytes(folder.path / PARENTS_REGRESSION, file.read_bytes()))


def starting_captions(
    earlier: RunFolder, config: Config, captions: CaptionSet, folder: RunFolder
) -> list[str] | None:
    """Returns the validation captions of the weights that fine-tuning starts from.

    They are made with the search and rerankers of the new run in `folder`, and by one member of
    an ensemble. So only the weights differ between before and after.
    """
    log.info("Scoring the weights of %s as they are.", config.init_from)
    stored = config.stored()
    keys = flatten({section: stored[section] for section in ("data", "search", "device")})
    keys |= {f"encoder.{key}": stored["encoder"][key] for key in ("weights", "batch_size")}
    try:
        run = TrainedRun.load(earlier.path, keys, OVERRIDABLE)
        run = replace(run, members=run.members[:1], rerankers_from=folder)
        given = Fingerprints(captions, run.data, run.model.settings)
        return list(caption_split(run, given, "val")[1].texts)
    except PhicapError as error:  # It may read more of a photo than this run has.
        log.warning("They cannot be scored here, so there is no score from before. %s", error)
        return None


def progress(scorer: Scorer, before: Sequence[str], after: Sequence[str]) -> dict[str, Any]:
    """Returns what the run's record keeps of the validation scores before and after.

    CIDEr-D gives no weight to words that all captions share, such as a house style. BLEU does.
    """
    first, last = (scorer.scores(texts, meteor=False) for texts in (before, after))
    return {
        "before": first["cider"],
        "after": last["cider"],
        "bleu_4": {"before": first["bleu_4"], "after": last["bleu_4"]},
        "images": len(after),
    }


def before_and_after(tuned: Mapping[str, Any]) -> str:
    form = "{before:.1f} before, {after:.1f} after."
    lines = [f"Validation CIDEr-D: {form.format_map(tuned)}"]
    if "bleu_4" in tuned:
        lines.append(f"BLEU-4: {form.format_map(tuned['bleu_4'])}")
    remarks = tuned.get("remark"), few_images(tuned["images"])
    return " ".join([*lines, *filter(None, remarks)])
