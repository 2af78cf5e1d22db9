"""Where the shrink's regions come from: a new swell, an earlier run's, or DenseCap's file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource
from phicap.data.photo_ids import photo_ids
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.regions import Region
from phicap.errors import ImageError, PhicapError
from phicap.inputs.batch import Column, ImageBatch, ImageTable
from phicap.inputs.maps import MapStore, compact, expand
from phicap.inputs.source import EncoderSource, InputSetup, InputSource
from phicap.models.base import PreparedInputs, TrainingSetup
from phicap.models.swell_shrink.cache import swelled
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.models.swell_shrink.swell import DenseCaptioner
from phicap.models.swell_shrink.swell_folder import SwellFolder
from phicap.models.swell_shrink.swell_training import SwellTraining
from phicap.runs.folder import RunFolder
from phicap.utils import ranks

log = logging.getLogger(__name__)


class SwellSource(EncoderSource):
    def __init__(self, setup: InputSetup, swell: DenseCaptioner) -> None:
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
        if isinstance(source, Image.Image):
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
    else:
        swell_training = SwellTraining(
            captions, setup.data, training, settings.swell, encoder, start
        )
    kept = (store := MapStore(encoder)).readable(captions, splits)
    if swell_training:
        swell_training.extract({x.path for x in captions.images} - {x.path for x in kept.images})

    def source(run: RunFolder) -> InputSource[Any]:
        if "swell" not in ranks.on_first(run.record):  # Or an earlier job has finished it.
            record = swell_training.run(run) if swell_training else _copy(settings, setup, run)
            ranks.on_first(lambda: run.note(swell=record))
        return of_run(settings, setup, run)

    return PreparedInputs(kept, store.folder, source)


def _copy(settings: ShrinkSettings, setup: InputSetup, run: RunFolder) -> Any:
    """Returns the reused swell's record."""
    stored = SwellFolder.of(earlier := RunFolder(Path(settings.swell.reuse or "")))
    SwellFolder.of(run).save(stored.load(settings.swell, setup.encoder()), stored.photo_ids())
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
    if data.features:
        log.info("data.features is not used: regions come from the photos.")


def _require_usable(earlier: RunFolder, captions: CaptionSet, setup: InputSetup) -> None:
    if not (stored := earlier.encoder()).same_as(setup.identity):
        raise PhicapError(
            f"The swell of {earlier.path} reads encoder={stored.name}, with weights whose SHA-256 "
            f"starts with {stored.checksum}. Choose that encoder and those weights."
        )
    trained_on = SwellFolder.of(earlier).photo_ids()
    held_out = captions.splits["val"] + captions.splits["test"]
    if seen := [image.name for image in held_out if photo_ids([image]) & trained_on]:
        raise PhicapError(
            f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
            f"validation and test photos, such as {seen[0]}. Train a new one."
        )
