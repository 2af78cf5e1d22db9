"""This source gives whole photos to a model that prepares them itself."""

from collections.abc import Sequence

import torch
from PIL import Image

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource, check_image, open_image
from phicap.data.table import paths_of
from phicap.inputs.batch import Column, ImageBatch, ImageTable
from phicap.inputs.source import InputSource, readable


class PhotoSource(InputSource[Image.Image]):
    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return readable(captions, splits, check_image)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths = paths_of(images)
        return ImageTable(
            photos=Column.of_objects(paths, lambda chosen: list(map(open_image, chosen)))
        )

    def load(self) -> None:
        return None

    def preprocess(self, image: Image.Image, source: ImageSource) -> Image.Image:
        return image

    def batch(self, photos: Sequence[Image.Image]) -> ImageBatch:
        return ImageBatch(torch.arange(len(photos)), photos=photos)
