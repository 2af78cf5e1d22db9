"""Starting from an earlier run's weights: `init_from`."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from phicap.data.captions import CaptionSet
from phicap.errors import PhicapError
from phicap.inference.trained import TrainedRun, stored_config
from phicap.inputs.identity import EncoderIdentity
from phicap.metrics import few_images
from phicap.models.registry import parse_model
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import OVERRIDABLE, captions_of
from phicap.runs.archive import copy_files, model_files
from phicap.runs.finding import run_path
from phicap.runs.folder import PROBE, START, RunFolder
from phicap.runs.shipped import EVERYDAY, PHOTO_MODEL
from phicap.utils.settings import flatten

WITHOUT_ATTENTION = PHOTO_MODEL.with_name("photo_model_without_attention")
"""Most of what the photo model knows of an image lies in its attention, and is lost with it."""

log = logging.getLogger(__name__)


def bundled_model(attention: bool) -> Path:
    return PHOTO_MODEL if attention else WITHOUT_ATTENTION


def earlier_run(init_from: str | Path, attention: bool = True) -> RunFolder:
    """`attention` says whether the new run has it."""
    folder = RunFolder(bundled_model(attention) if init_from == "bundled" else run_path(init_from))
    folder.require_finished()
    folder = folder.kept
    stored_config(folder)  # Names the file, if it is damaged.
    if not folder.members()[0].weights():
        raise PhicapError(f"init_from={init_from} is no run of phicap's, and cannot be trained.")
    if folder.members() != [folder] and folder.path != EVERYDAY:  # It gives its first member.
        raise PhicapError(f"init_from={init_from} is an ensemble. Fine-tune its runs one by one.")
    return folder


def require_alike(earlier: RunFolder, config: Config, identity: EncoderIdentity) -> None:
    if (name := parse_model(earlier.config())[0].name) != config.model.name:
        raise PhicapError(f"init_from={config.init_from} is model={name}. Choose that model.")
    if not (stored := earlier.encoder()).same_as(identity):
        raise PhicapError(
            f"init_from={config.init_from} reads {stored.width:,} features of {stored.name} "
            f"(weights {stored.checksum}), and this run {identity.width:,} of {identity.name} "
            f"({identity.checksum}). Choose its encoder and weights."
        )


def starting_captions(earlier: RunFolder, config: Config, captions: CaptionSet) -> list[str] | None:
    """What the earlier run says of the validation photos, just as `phicap eval` would have it."""
    log.info("Scoring %s as it is.", config.init_from)
    stored = config.stored()
    keys = flatten(stored["data"], "data.") | {"device": config.device}
    keys |= {f"encoder.{key}": stored["encoder"][key] for key in ("weights", "batch_size")}
    try:
        return captions_of(TrainedRun.load(earlier.path, keys, OVERRIDABLE), captions, "val")
    except PhicapError as error:  # It may read more of a photo than this run has.
        log.warning("It cannot be scored here, so this run may end worse than it. %s", error)
        return None


def keep_better(
    folder: RunFolder, earlier: RunFolder, before: float, after: float, images: int
) -> dict[str, Any]:
    """For the record. The trained weights stay either way, so that more epochs can go on."""
    kept = START if after < before else "trained"
    if kept == START:
        probes = [Path(PROBE)] * (earlier.path / PROBE).exists()
        shutil.rmtree(folder.path / START, ignore_errors=True)
        copy_files(earlier.path, model_files(earlier.path) + probes, folder.path / START)
    return {"before": before, "after": after, "images": images, "kept": kept}


def before_and_after(tuned: Mapping[str, Any]) -> str:
    lines = [f"Validation CIDEr-D: {tuned['before']:.1f} before, {tuned['after']:.1f} after."]
    if tuned["kept"] == START:
        lines.append("Fine-tuning did not help, so this run captions with the model it began from.")
    return " ".join([*lines, *filter(None, [few_images(tuned["images"])])])
