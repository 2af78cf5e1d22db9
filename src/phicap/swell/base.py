"""What the shrink asks of a swell: photos in, regions out."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.digests import photo_keys
from phicap.data.images import ImageSource, check_image, open_image
from phicap.data.regions import Region
from phicap.errors import PhicapError
from phicap.inputs.batch import Column, ImageBatch, ImageTable
from phicap.inputs.source import InputSetup, readable
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TextRegions, TrainedSource, TrainingSetup
from phicap.swell.captions import chunked_groups, phrases_of_others
from phicap.utils.files import cache_folder, cache_key, read_cached, write_json
from phicap.utils.progress import in_batches
from phicap.utils.random_state import own_random_state
from phicap.utils.registry import code_digest

PHOTOS_PER_BATCH = 16


class Swell(TrainedSource[Any]):
    """A subclass that needs no training only has to write `regions`.

    What it finds in a data set's photos is cached, under a key that includes its code.
    """

    gives_features: ClassVar[bool] = False
    """If this is true, its batches have the encoder's features too, for consensus."""

    def __init__(self, model: ShrinkSettings, setup: InputSetup) -> None:
        super().__init__(setup)
        if setup.with_features and not self.gives_features:
            raise PhicapError(
                f"search.consensus compares the encoder's features of whole images, and "
                f"{type(self).__name__} gives only phrases. Set search.consensus=0."
            )
        self.model = model
        self.settings = model.swell

    @abstractmethod
    def regions(self, photos: Sequence[Any], /) -> list[list[Region]]:
        """Returns each photo's regions, the most salient first.

        The photos are as `preprocess` returns them, which by default is as upright Pillow images.
        """

    # New photos

    def load(self) -> int | None:
        return None

    def preprocess(self, image: Image.Image, source: ImageSource) -> Any:
        return image

    def batch(self, photos: Sequence[Any]) -> ImageBatch:
        return ImageBatch.of_regions(self._checked_regions(photos))

    def _checked_regions(self, photos: Sequence[Any]) -> list[list[Region]]:
        found = self.regions(photos)
        name = type(self).__name__
        if len(found) != len(photos):
            raise PhicapError(
                f"{name} gave {len(found)} lists of regions for {len(photos)} photos."
            )
        for region in (region for regions in found for region in regions):
            left, top, right, bottom = region.box
            if not (0 <= left <= right <= 1 and 0 <= top <= bottom <= 1):
                raise PhicapError(
                    f"{name} gave the box {region.box}. A box is (left, top, right, bottom), in "
                    "fractions of the photo's width and height."
                )
        return found

    # A data set's photos

    @property
    def location(self) -> Path:
        settings = self.settings.model_dump(mode="json")
        return cache_folder("regions") / cache_key(code_digest(type(self)), settings)

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return readable(captions, splits, check_image)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths = [image.path for image in images]
        folder = self.location
        folder.mkdir(parents=True, exist_ok=True)
        files = [folder / f"{key.hex()}.json" for key in photo_keys(paths).tolist()]
        new = [(path, file) for path, file in zip(paths, files, strict=True) if not file.exists()]
        for batch in in_batches(new, PHOTOS_PER_BATCH, "swelling", "photos"):
            photos = [self.preprocess(open_image(path), path) for path, _ in batch]
            with own_random_state():  # Training must not depend on what was cached.
                found = self._checked_regions(photos)
            for (_, file), regions in zip(batch, found, strict=True):
                write_json(file, list(map(_as_json, regions)), indent=None)
        cached = [read_cached(file, _from_json) for file in files]
        return ImageTable(regions=Column.of_objects(cached, list))

    # Training

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.settings.reuse or self.setup.data.regions or "region_vectors" in self.model.needs:
            raise PhicapError(
                f"model.swell.name={self.settings.name} is not trained, so it goes with none of "
                "data.regions, model.swell.reuse and model.arrangement=summary_first."
            )
        return self.extract(captions, splits)

    def regions_of_texts(
        self,
        groups: Sequence[Sequence[str]],
        photos: Sequence[CaptionedImage],
        chunker: ChunkerSettings,
    ) -> TextRegions:
        chunked = chunked_groups(groups, chunker, self.setup)
        regions = list(chain.from_iterable(map(phrases_of_others, chunked)))
        return TextRegions(Column.of_objects(regions, list), list(range(len(regions))))

    def train_into(self, run: RunFolder) -> None:
        pass

    def open(self, run: RunFolder) -> None:
        pass


def _as_json(region: Region) -> list[Any]:
    return [region.text, [float(edge) for edge in region.box], float(region.confidence)]


def _from_json(rows: list[Any]) -> list[Region]:
    return [Region(text, tuple(box), confidence) for text, box, confidence in rows]
