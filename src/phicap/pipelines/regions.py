"""Where a region model's regions come from: a new swell, an earlier run's, or a file."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phicap.data.captions import CaptionSet
from phicap.data.photo_ids import photo_ids
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.models.base import RegionModelSettings, parse_model
from phicap.pipelines.config import Config
from phicap.pipelines.features import controlled, readable
from phicap.pipelines.swell import SwellTraining
from phicap.regions.dense_captioner import DenseCaptioner
from phicap.regions.store import swelled
from phicap.runs.folder import RunFolder
from phicap.runs.swell_folder import SwellFolder
from phicap.vision.encoders.base import Encoder
from phicap.vision.maps import MapStore
from phicap.vision.rows import Rows

MakeSwell = Callable[[RunFolder], tuple[DenseCaptioner, dict[str, Any]]]

log = logging.getLogger(__name__)


def swell_stage(
    captions: CaptionSet,
    config: Config,
    settings: RegionModelSettings,
    encoder: Encoder,
    earlier: RunFolder | None,
) -> tuple[CaptionSet, MakeSwell]:
    """Checks the input, and then extracts the feature maps of the photos that can be read."""
    training = None
    if settings.swell.reuse:
        make_swell = _reusing(RunFolder(settings.swell.reuse), captions, settings, encoder)
    else:
        start = earlier if earlier and "swell" in earlier.record() else None
        if start:
            _require_unseen(start, captions)
        training = SwellTraining(captions, config, settings.swell, encoder, start)
        make_swell = training.run
    kept = readable(MapStore(encoder), captions, ("train", "val"), "feature maps")
    if training:
        training.extract({x.path for x in captions.images} - {x.path for x in kept.images})
    return kept, make_swell


def with_reused_swell(config: Config) -> Config:
    """A swell that is reused brings its own settings, so that the stored config is true."""
    if not isinstance(settings := config.model, RegionModelSettings) or not settings.swell.reuse:
        return config
    earlier = RunFolder(settings.swell.reuse)
    earlier.require_finished()
    theirs = parse_model(earlier.config())[0]
    if not isinstance(theirs, RegionModelSettings) or "swell" not in earlier.record():
        raise PhicapError(f"model.swell.reuse={earlier.path} is a run without a trained swell.")
    log.info("Reusing the swell of %s, with its model.swell settings.", earlier.path)
    swell = theirs.swell.model_copy(update={"reuse": earlier.path})
    return config.model_copy(update={"model": settings.model_copy(update={"swell": swell})})


def check_sources(settings: RegionModelSettings, data: DataSettings) -> None:
    swell = settings.swell
    if data.phrases and (data.regions or swell.reuse or settings.reads_codes):
        raise PhicapError(
            "data.phrases takes the place of the dense captioner, so it goes with none of "
            "data.regions, model.swell.reuse and model.arrangement=summary_first."
        )
    if not data.phrases and settings.k > (most := min(swell.max_regions, swell.proposals)):
        raise PhicapError(
            f"model.k={settings.k}, but the swell gives {most} regions at most. Train one with "
            "higher model.swell.max_regions and model.swell.proposals."
        )
    if data.features:
        log.info("data.features is not used: regions come from the photos.")


def _reusing(
    earlier: RunFolder, captions: CaptionSet, settings: RegionModelSettings, encoder: Encoder
) -> MakeSwell:
    if not (theirs := earlier.encoder()).same_as(encoder.identity):
        raise PhicapError(
            f"The swell of {earlier.path} reads encoder={theirs.name}, with weights whose SHA-256 "
            f"starts with {theirs.checksum}. Choose that encoder and those weights."
        )
    swell = SwellFolder(earlier).load(settings.swell, encoder)
    trained_on, record = SwellFolder(earlier).photo_ids(), earlier.record()["swell"]
    _require_unseen(earlier, captions)

    def copy_into(folder: RunFolder) -> tuple[DenseCaptioner, dict[str, Any]]:
        SwellFolder(folder).save(swell, trained_on)
        return swell, record

    return copy_into


def _require_unseen(earlier: RunFolder, captions: CaptionSet) -> None:
    trained_on = SwellFolder(earlier).photo_ids()
    held_out = captions.splits["val"] + captions.splits["test"]
    if seen := [image.name for image in held_out if photo_ids([image]) & trained_on]:
        raise PhicapError(
            f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
            f"validation and test photos, such as {seen[0]}. Train a new one."
        )


def swelled_splits(
    captions: CaptionSet,
    splits: Sequence[str],
    data: DataSettings,
    swell: DenseCaptioner,
    encoder: Encoder,
) -> dict[str, Rows]:
    paths = {split: [image.path for image in captions.require(split)] for split in splits}
    found: dict[str, Rows] = {x: swelled(swell, encoder, paths[x], f"swelling {x}") for x in splits}
    return controlled(found, data)


def imported(
    captions: CaptionSet, splits: Sequence[str], data: DataSettings, path: Path
) -> dict[str, Rows]:
    photos = [image.path for split in splits for image in captions.require(split)]
    regions = np.fromiter(DenseCapFile(path).all_regions(photos), object, len(photos))
    ends = np.cumsum([len(captions.splits[split]) for split in splits])
    rows = np.split(np.arange(len(photos)), ends[:-1])
    return controlled({x: Rows(regions, its) for x, its in zip(splits, rows, strict=True)}, data)
