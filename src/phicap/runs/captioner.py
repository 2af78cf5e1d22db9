"""Captioning images from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from phicap.data.images import ImageSource
from phicap.errors import ImageError
from phicap.files import BUNDLED
from phicap.runs.trained import TrainedRun
from phicap.text.caption import Caption
from phicap.vision.encoders.base import IMAGES_PER_BATCH

PHOTO_MODEL = BUNDLED / "photo_model"


class Captioner:
    """A trained model with its encoder. Make one with `Captioner.load`."""

    def __init__(self, run: TrainedRun) -> None:
        self._run = run
        self._encoder = run.encoder()

    @classmethod
    def load(
        cls, run: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
    ) -> "Captioner":
        """Loads a run folder or, by default, the bundled photo model.

        `overrides` takes the keys of `phicap caption`: `{"search.bs": 5, "device": "cpu"}`.
        """
        path = PHOTO_MODEL if run is None else Path(run).expanduser()
        return cls(TrainedRun.load(path, overrides or {}))

    def caption(self, images: Iterable[ImageSource] | ImageSource) -> list[Caption]:
        """A caption for each path or Pillow image. Raises `ImageError` if one cannot be read."""
        captions = []
        for result in self.stream(images):
            if isinstance(result, ImageError):
                raise result
            captions.append(result)
        return captions

    def stream(self, images: Iterable[ImageSource] | ImageSource) -> Iterator[Caption | ImageError]:
        """Yields each image's caption, or its error, in order and as it is made."""
        sources = iter([images] if isinstance(images, str | os.PathLike | Image.Image) else images)
        while batch := [self._pixels(source) for source in islice(sources, IMAGES_PER_BATCH)]:
            captions = iter(self._caption([item for item in batch if isinstance(item, Tensor)]))
            yield from (item if isinstance(item, ImageError) else next(captions) for item in batch)

    def _pixels(self, source: ImageSource) -> Tensor | ImageError:
        try:
            return self._encoder.preprocess(source)
        except ImageError as error:
            return error

    def _caption(self, pixels: list[Tensor]) -> list[Caption]:
        if not pixels:
            return []
        return self._run.model.caption(self._encoder.encode(pixels), self._run.search)
