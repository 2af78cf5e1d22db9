"""What a model reads of each image of a split: its features, or its regions."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phicap.data.captions import CaptionSet
from phicap.data.photo_ids import photo_ids
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.sources import DataSettings, load_captions
from phicap.devices import pick_device
from phicap.errors import PhicapError
from phicap.models.base import CaptionModel, RegionModelSettings, parse_model
from phicap.pipelines.config import Config
from phicap.pipelines.features import controlled, split_features
from phicap.pipelines.swell import SwellTraining
from phicap.regions.dense_captioner import DenseCaptioner
from phicap.regions.store import swelled
from phicap.runs.folder import RunFolder
from phicap.runs.swell_folder import SwellFolder
from phicap.runs.trained import TrainedRun
from phicap.vision.encoders.base import Encoder, load_encoder
from phicap.vision.maps import MapStore
from phicap.vision.rows import Rows
from phicap.vision.store import FeatureStore

SPLITS = ("train", "val")
Inputs = dict[str, Rows]
Stage = Callable[[RunFolder], tuple[Inputs, dict[str, Any]]]
"""Gives the splits' inputs, and what the run's record keeps of how they were made."""

log = logging.getLogger(__name__)


def input_stage(
    captions: CaptionSet, config: Config, model: CaptionModel[Any], encoder: Encoder
) -> Stage:
    """Does at once all that bad input can stop. What needs the run folder is left to the stage."""
    settings, data = config.model, config.data
    if not isinstance(settings, RegionModelSettings):
        features = split_features(captions, SPLITS, data, encoder.identity, lambda: encoder)
        if settings.standardise:
            model.feature_input.standardise(*features["train"].mean_and_std())
        return lambda _: (dict(features), {})
    _check(settings, data)
    if data.phrases:
        imported = _imported(captions, SPLITS, data, data.phrases)
        return lambda _: (imported, {})
    make_swell = (
        _reusing(RunFolder(settings.swell.reuse), captions, settings, encoder)
        if settings.swell.reuse
        else SwellTraining(captions, config, settings.swell, encoder).run
    )
    MapStore(encoder).maps([image.path for x in SPLITS for image in captions.splits[x]])

    def stage(folder: RunFolder) -> tuple[Inputs, dict[str, Any]]:
        swell, record = make_swell(folder)
        return _swelled(captions, SPLITS, data, swell, encoder), {"swell": record}

    return stage


def run_inputs(run: TrainedRun, captions: CaptionSet, split: str, data: DataSettings) -> Rows:
    settings = run.model.settings
    if not isinstance(settings, RegionModelSettings):
        return split_features(captions, [split], data, run.folder.encoder(), run.encoder)[split]
    if data.phrases:
        return _imported(captions, [split], data, data.phrases)[split]
    encoder = run.encoder()
    swell = SwellFolder(run.folder).load(settings.swell, encoder)
    return _swelled(captions, [split], data, swell, encoder)[split]


def fill_cache(config: Config) -> tuple[int, Path]:
    """Returns how many images have features, and where those lie."""
    captions = load_captions(config.data)
    encoder = load_encoder(config.encoder, pick_device(config.device))
    splits = [split for split, images in captions.splits.items() if images]
    if not isinstance(settings := config.model, RegionModelSettings):
        found = split_features(captions, splits, config.data, encoder.identity, lambda: encoder)
        return sum(map(len, found.values())), config.data.features or FeatureStore(encoder).folder
    if config.data.regions:
        SwellTraining(captions, config, settings.swell, encoder)
    store, paths = MapStore(encoder), [x.path for split in splits for x in captions.splits[split]]
    return len(store.maps(paths)), store.folder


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


def _check(settings: RegionModelSettings, data: DataSettings) -> None:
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
) -> Callable[[RunFolder], tuple[DenseCaptioner, dict[str, Any]]]:
    if (theirs := earlier.encoder()) != encoder.identity:
        raise PhicapError(
            f"The swell of {earlier.path} reads encoder={theirs.name}, with weights whose SHA-256 "
            f"starts with {theirs.checksum}. Choose that encoder and those weights."
        )
    swell = SwellFolder(earlier).load(settings.swell, encoder)
    trained_on, record = SwellFolder(earlier).photo_ids(), earlier.record()["swell"]
    held_out = captions.splits["val"] + captions.splits["test"]
    if seen := [image.name for image in held_out if photo_ids([image]) & trained_on]:
        raise PhicapError(
            f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
            f"validation and test photos, such as {seen[0]}. Train a new one."
        )

    def copy_into(folder: RunFolder) -> tuple[DenseCaptioner, dict[str, Any]]:
        SwellFolder(folder).save(swell, trained_on)
        return swell, record

    return copy_into


def _swelled(
    captions: CaptionSet,
    splits: Sequence[str],
    data: DataSettings,
    swell: DenseCaptioner,
    encoder: Encoder,
) -> Inputs:
    paths = {split: [image.path for image in captions.require(split)] for split in splits}
    found: Inputs = {x: swelled(swell, encoder, paths[x], f"swelling {x}") for x in splits}
    return controlled(found, data)


def _imported(
    captions: CaptionSet, splits: Sequence[str], data: DataSettings, path: Path
) -> Inputs:
    photos = [image.path for split in splits for image in captions.require(split)]
    regions = np.fromiter(DenseCapFile(path).all_regions(photos), object, len(photos))
    ends = np.cumsum([len(captions.splits[split]) for split in splits])
    rows = np.split(np.arange(len(photos)), ends[:-1])
    return controlled({x: Rows(regions, its) for x, its in zip(splits, rows, strict=True)}, data)
