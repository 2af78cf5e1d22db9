"""A swell that looks each photo up in DenseCap's file of results: `data.phrases`."""

import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.regions import Region
from phicap.errors import ImageError, PhicapError
from phicap.inputs.batch import Column, ImageTable
from phicap.inputs.source import InputSetup
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.base import Swell


class FileSwell(Swell):
    def __init__(self, model: ShrinkSettings, setup: InputSetup) -> None:
        super().__init__(model, setup)
        if not setup.data.phrases:
            raise PhicapError("model.swell.name=file needs data.phrases=FILE.")
        self.file = DenseCapFile(setup.data.phrases)
        self._regions: dict[Path, list[Region]] = {}

    def load(self) -> int:
        return 1  # No pixel is read, so a JPEG may be decoded at its smallest.

    def preprocess(self, image: Image.Image, source: ImageSource) -> list[Region]:
        if not isinstance(source, str | os.PathLike):
            raise ImageError(f"Phrases are found in {self.file.path} by file name. Pass a path.")
        try:
            return self.file.regions(Path(source))
        except ImageError as error:
            raise ImageError(f"{error} Name DenseCap's results as data.phrases=FILE.") from error

    def regions(self, photos: Sequence[list[Region]]) -> list[list[Region]]:
        return list(photos)

    @property
    def location(self) -> Path:
        return self.file.path

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        paths = [image.path for split in splits for image in captions.require(split)]
        self._regions = dict(zip(paths, self.file.all_regions(paths), strict=True))
        return captions

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        regions = [self._regions[image.path] for image in images]
        return ImageTable(regions=Column.of_objects(regions, list))

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.setup.data.regions or self.settings.reuse or "region_vectors" in self.model.needs:
            raise PhicapError(
                "data.phrases takes the place of the dense captioner, so it goes with none of "
                "data.regions, model.swell.reuse and model.arrangement=summary_first."
            )
        return self.extract(captions, [split for split in splits if split != "test"])
