"""What a model reads of each image of a split: its features, or its regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from phicap import ranks
from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker
from phicap.data.captions import CaptionSet
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.devices import pick_device
from phicap.models.base import RegionModelSettings, find_model
from phicap.pipelines.config import Config
from phicap.pipelines.features import (
    controlled,
    extracted_features,
    given_features,
    given_with_patches,
    maker_of,
    readable,
)
from phicap.pipelines.regions import check_sources, imported, swell_stage, swelled_splits
from phicap.pipelines.swell import SwellTraining
from phicap.runs.folder import RunFolder
from phicap.runs.probe import save_probe
from phicap.runs.swell_folder import SwellFolder
from phicap.runs.trained import TrainedRun
from phicap.vision.encoders.base import Encoder, load_encoder
from phicap.vision.feature_files import open_features
from phicap.vision.feature_files.base import FeatureFile
from phicap.vision.features import Features
from phicap.vision.identity import FOREIGN, EncoderIdentity
from phicap.vision.maps import MapStore
from phicap.vision.rows import Rows
from phicap.vision.store import FeatureStore

SPLITS = ("train", "val")
Inputs = dict[str, Rows]


@dataclass(frozen=True)
class Source:
    encoder: Encoder
    file: FeatureFile | None
    """The user's features, if the model reads them."""
    identity: EncoderIdentity
    grid: int = 0

    @classmethod
    def of(cls, config: Config, captions: CaptionSet) -> "Source":
        encoder, path = (
            load_encoder(config.encoder, pick_device(config.device)),
            config.data.features,
        )
        reads_them = path and not isinstance(config.model, RegionModelSettings)
        file = open_features(path, captions) if path and reads_them else None
        return cls(encoder, file, maker_of(file, encoder), config.model.grid)

    def features(
        self, captions: CaptionSet, splits: Sequence[str]
    ) -> tuple[CaptionSet, dict[str, Features]]:
        if self.file is None:
            return extracted_features(self.encoder, captions, splits, self.grid)
        if self.grid:
            return given_with_patches(self.file, self.encoder, captions, splits, self.grid)
        return captions, given_features(self.file, captions, splits, self.identity)


@dataclass(frozen=True)
class Prepared:
    captions: CaptionSet
    """Without the photos that could not be read."""
    stage: Callable[[RunFolder], Inputs]
    """Gives the splits' inputs."""
    training_features: Features | None = None


def prepare_inputs(
    captions: CaptionSet, config: Config, source: Source, earlier: RunFolder | None
) -> Prepared:
    """Does at once all that bad input can stop. What needs the run folder is left to the stage."""
    settings, data, encoder = config.model, config.data, source.encoder
    if not isinstance(settings, RegionModelSettings):
        captions, features = source.features(captions, SPLITS)

        def as_they_are(folder: RunFolder) -> Inputs:
            if source.file and source.identity.checksum != FOREIGN:
                ranks.on_first(partial(save_probe, folder, captions.splits["train"], source.file))
            return dict(controlled(features, data))

        return Prepared(captions, as_they_are, features["train"])
    check_sources(settings, data)
    if data.phrases:
        regions = imported(captions, SPLITS, data, data.phrases)
        return Prepared(captions, lambda _: regions)
    captions, make_swell = swell_stage(captions, config, settings, encoder, earlier)

    def swelling(folder: RunFolder) -> Inputs:
        if "swell" in ranks.on_first(folder.record):  # An earlier job finished it.
            swell = SwellFolder(folder).load(settings.swell, encoder)
        else:
            swell, record = make_swell(folder)
            ranks.on_first(lambda: folder.note(swell=record))
        return swelled_splits(captions, SPLITS, data, swell, encoder)

    return Prepared(captions, swelling)


def run_inputs(
    run: TrainedRun, captions: CaptionSet, split: str, data: DataSettings, file: FeatureFile | None
) -> tuple[CaptionSet, Rows]:
    """`file` is `data.features`, opened."""
    settings = run.model.settings
    if not isinstance(settings, RegionModelSettings):
        if file and not settings.grid:  # Then no encoder is needed.
            found = given_features(file, captions, [split], run.folder.encoder())
        else:
            source = Source(run.encoder(), file, run.folder.encoder(), settings.grid)
            captions, found = source.features(captions, [split])
        return captions, controlled(found, data)[split]
    if data.phrases:
        return captions, imported(captions, [split], data, data.phrases)[split]
    encoder = run.encoder()
    swell = SwellFolder(run.folder).load(settings.swell, encoder)
    captions = readable(MapStore(encoder), captions, [split], "feature maps")
    return captions, swelled_splits(captions, [split], data, swell, encoder)[split]


def fill_cache(config: Config) -> tuple[int, int, Path]:
    """Returns how many images have features, how many are unreadable, and where features lie.

    It also fetches and fills all else that training would need the network or a parser for.
    """
    listed = load_captions(config.data)
    config = config.sized(listed)
    source, splits = Source.of(config, listed), [x for x, its in listed.splits.items() if its]
    if isinstance(settings := config.model, RegionModelSettings):
        store = MapStore(source.encoder)
        captions, place = readable(store, listed, splits, "feature maps"), store.folder
        if config.data.regions:
            SwellTraining(captions, config, settings.swell, source.encoder).extract()
        elif not (config.data.phrases or settings.swell.reuse):
            cached_pairs(
                load_chunker(config.chunker, source.encoder.device),
                listed.captions("train") + listed.captions("val"),
            )
    else:
        captions, _ = source.features(listed, splits)
        place = config.data.features or FeatureStore(source.encoder).folder
    if find_model(settings.name).reads_phrases:
        chunker = load_chunker(config.chunker, source.encoder.device)
        for split in SPLITS:
            cached_pairs(chunker, captions.captions(split))
    return len(captions.images), len(listed.images) - len(captions.images), place
