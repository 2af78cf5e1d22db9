"""Where the shrink's regions come from: a new or earlier swell, a detector, or DenseCap's file."""

import logging
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker, require_language
from phicap.data.across_sets import benchmark_ids
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.regions import Region
from phicap.data.settings import DataSettings
from phicap.errors import ImageError, PhicapError
from phicap.inputs.batch import Column, ImageBatch, ImageTable
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import OwlViTBase
from phicap.inputs.maps import MapStore, compact, expand
from phicap.inputs.source import EncoderSource, InputSetup, InputSource
from phicap.models.base import PreparedInputs, TrainingSetup
from phicap.models.swell_shrink.alignment import phrases_to_align
from phicap.models.swell_shrink.cache import swelled
from phicap.models.swell_shrink.detector import Detector
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.models.swell_shrink.swell_folder import Swell, SwellFolder, SwellPhotos
from phicap.models.swell_shrink.swell_training import SwellTraining
from phicap.runs.folder import RunFolder
from phicap.utils import ranks

log = logging.getLogger(__name__)


class SwellSource(EncoderSource):
    def __init__(self, setup: InputSetup, swell: Swell) -> None:
        super().__init__(setup, {"regions"}, grid=0)
        self.swell = swell

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return MapStore(self.encoder).readable(captions, splits)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths = [image.path for image in images]
        return ImageTable(regions=swelled(self.swell, self.encoder, paths, "swelling"))

    def batch(self, photos: Sequence[Tensor]) -> ImageBatch:
        _, maps_BCHW = self.encoder.encode(photos)
        return ImageBatch.of_regions(self.swell.swell(expand(compact(maps_BCHW))))


class DenseCapSource(InputSource[list[Region]]):
    def __init__(self, setup: InputSetup, path: Path) -> None:
        super().__init__(setup)
        self.file = DenseCapFile(path)
        self._regions: dict[Path, list[Region]] = {}

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        paths = [image.path for split in splits for image in captions.require(split)]
        self._regions = dict(zip(paths, self.file.all_regions(paths), strict=True))
        return captions

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        return ImageTable(regions=Column.of_objects([self._regions[x.path] for x in images], list))

    def load(self) -> int:
        return 1

    def preprocess(self, image: Image.Image, source: ImageSource) -> list[Region]:
        if not isinstance(source, str | os.PathLike):
            raise ImageError(f"Phrases are found in {self.file.path} by file name. Pass a path.")
        try:
            return self.file.regions(Path(source))
        except ImageError as error:
            raise ImageError(f"{error} Name DenseCap's results as data.phrases=FILE.") from error

    def batch(self, photos: Sequence[list[Region]]) -> ImageBatch:
        return ImageBatch.of_regions(photos)


def of_run(settings: ShrinkSettings, setup: InputSetup, run: RunFolder) -> InputSource[Any]:
    if setup.data.phrases:
        return DenseCapSource(setup, setup.data.phrases)
    return SwellSource(setup, SwellFolder.of(run).load(settings.swell, setup.encoder()))


def prepare(
    settings: ShrinkSettings,
    setup: InputSetup,
    captions: CaptionSet,
    splits: Sequence[str],
    training: TrainingSetup,
) -> PreparedInputs:
    """Checks the input, and then extracts the feature maps of the photos that can be read."""
    _check(settings, setup)
    if path := setup.data.phrases:
        imported = DenseCapSource(setup, path)
        imported.extract(captions, [x for x in splits if x != "test"])  # Training needs no others.
        return PreparedInputs(captions, path, lambda _: imported)

    encoder, reuse, start = setup.encoder(), settings.swell.reuse, training.init_from
    start = RunFolder(reuse) if reuse else start if start and "swell" in start.record() else None
    if start:
        _require_usable(start, captions, setup)
    swell_training = None
    if reuse:  # So that a damaged one shows at once.
        of_run(settings, setup, RunFolder(reuse))
    elif not isinstance(encoder, OwlViTBase):
        swell_training = SwellTraining(
            captions, setup.data, training, settings.swell, encoder, start
        )
    kept = (store := MapStore(encoder)).readable(captions, splits)
    if swell_training:
        swell_training.extract({x.path for x in captions.images} - {x.path for x in kept.images})

    def make(run: RunFolder) -> Any:
        if reuse:
            return _copy(settings, setup, run)
        if swell_training:
            return swell_training.run(run)
        return _fit_detector(kept.require("train"), setup.data, settings, training, encoder, run)

    def source(run: RunFolder) -> InputSource[Any]:
        if "swell" not in ranks.on_first(run.record):  # Or an earlier job has finished it.
            record = make(run)
            ranks.on_first(lambda: run.note(swell=record))
        return of_run(settings, setup, run)

    return PreparedInputs(kept, store.folder, source)


def _fit_detector(
    images: Sequence[CaptionedImage],
    data: DataSettings,
    settings: ShrinkSettings,
    training: TrainingSetup,
    encoder: Encoder,
    run: RunFolder,
) -> dict[str, Any]:
    """Its phrases come with and without their verbs. Returns its record."""
    texts = [text for image in images for text in image.captions]
    chunker = load_chunker(training.chunker, encoder.device)
    if data.version > 1:
        require_language(chunker, texts)
    pairs = iter(cached_pairs(chunker, texts))
    groups, verbs = (islice(pairs, len(x.captions)) for x in images), settings.swell.align.verbs
    said = [
        {x for pair in group for x in phrases_to_align(pair, False) + phrases_to_align(pair, verbs)}
        for group in groups
    ]
    maps = MapStore(encoder).maps([image.path for image in images])
    detector = Detector.fitted(said, maps, settings.swell, encoder)
    photos = SwellPhotos.of([x.path for x in images], (benchmark_ids(x, data) for x in images))
    SwellFolder.of(run).save(detector, photos)
    return {"images": len(images), "queries": len(detector.vocabulary.words)}


def _copy(settings: ShrinkSettings, setup: InputSetup, run: RunFolder) -> Any:
    """Returns the reused swell's record."""
    stored = SwellFolder.of(earlier := RunFolder(Path(settings.swell.reuse or "")))
    SwellFolder.of(run).save(stored.load(settings.swell, setup.encoder()), stored.photos())
    return earlier.record()["swell"]


def _check(settings: ShrinkSettings, setup: InputSetup) -> None:
    swell, data = settings.swell, setup.data
    if data.phrases and (data.regions or swell.reuse or "region_vectors" in settings.needs):
        raise PhicapError(
            "data.phrases takes the place of the dense captioner, so it goes with none of "
            "data.regions, model.swell.reuse and model.arrangement=summary_first."
        )
    if not data.phrases and settings.k > (most := min(swell.max_regions, swell.proposals)):
        raise PhicapError(
            f"model.k={settings.k}, but the swell gives {most} regions at most. Train one with "
            "higher model.swell.max_regions and model.swell.proposals."
        )
    is_detector = not data.phrases and isinstance(setup.encoder(), OwlViTBase)
    if is_detector and (data.regions or "region_vectors" in settings.needs):
        raise PhicapError(
            "With encoder=owlvit_base, the swell is a pretrained detector. It goes with neither "
            "data.regions nor model.arrangement=summary_first."
        )
    if data.features:
        log.info("data.features is not used: regions come from the photos.")


def _require_usable(earlier: RunFolder, captions: CaptionSet, setup: InputSetup) -> None:
    if not (stored := earlier.encoder()).same_as(setup.identity):
        raise PhicapError(
            f"The swell of {earlier.path} reads encoder={stored.name}, with weights whose SHA-256 "
            f"starts with {stored.checksum}. Choose that encoder and those weights."
        )
    held_out = captions.splits["val"] + captions.splits["test"]
    if seen := SwellFolder.of(earlier).photos().among(held_out, setup.data):
        raise PhicapError(
            f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
            f"validation and test photos, such as {seen[0]}. Train a new one."
        )
