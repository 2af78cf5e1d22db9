"""A model's inputs, with the detector's view of each photo added for `search.check`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from PIL import Image

from phicap.checking.detector_check import DetectorCheck
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource, open_reduced
from phicap.data.table import paths_of
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.maps import maps_as_stored
from phicap.inputs.source import InputSource


class CheckedSource(InputSource[tuple[Any, Image.Image]]):
    """Wraps a model's input source, and adds the detector's maps to its images."""

    def __init__(self, source: InputSource[Any], checker: DetectorCheck) -> None:
        super().__init__(source.data)
        self.source = source
        self.checker = checker

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return self.checker.store.readable(self.source.extract(captions, splits), splits)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        maps = self.checker.store.maps(paths_of(images))
        return replace(self.source.columns(images), detections=maps)

    def load(self) -> int | None:
        return self.source.load()

    def preprocess(self, image: Image.Image, source: ImageSource) -> tuple[Any, Image.Image]:
        """Returns the model's input, and the photo at the detector's size.

        The photo is opened again, since the detector needs more pixels than the model's encoder.
        """
        detector = self.checker.detector
        side = detector.preprocessing.size
        larger, _ = open_reduced(source, detector.least_side)
        resized = larger.resize((side, side), Image.Resampling.BICUBIC)
        return self.source.preprocess(image, source), resized

    def batch(self, photos: Sequence[tuple[Any, Image.Image]]) -> ImageBatch:
        maps = maps_as_stored(self.checker.detector, [image for _, image in photos])
        model_inputs = [model_input for model_input, _ in photos]
        return replace(self.source.batch(model_inputs), detections=maps)
