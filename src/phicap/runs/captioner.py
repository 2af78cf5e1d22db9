"""Captioning images from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from PIL import Image

from phicap.data.images import ImageSource, open_reduced
from phicap.data.regions import Region
from phicap.errors import ImageError, PhicapError
from phicap.files import BUNDLED
from phicap.models.base import RegionModelSettings
from phicap.regions.order import coverage
from phicap.runs.neighbours import load_neighbours
from phicap.runs.sight import sight_of
from phicap.runs.trained import TrainedRun
from phicap.runs.wishes import Wishes
from phicap.settings import parse_settings
from phicap.text.caption import Box, Caption, Phrase, SubCaption
from phicap.vision.encoders.base import EncoderSettings
from phicap.vision.workers import in_workers

PHOTO_MODEL = BUNDLED / "photo_model"
_LOADING = Lock()
Size = tuple[int, int]


class _Seen(NamedTuple):
    size: Size
    prepared: Any


class Captioner:
    """A trained model with its encoder. Make one with `Captioner.load`."""

    def __init__(self, run: TrainedRun) -> None:
        self._run = run
        if run.search.consensus:
            run.model.neighbours = load_neighbours(run.folder)
        self._sight = sight_of(run)

    @classmethod
    def load(
        cls, run: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
    ) -> "Captioner":
        """Loads a run folder or, by default, the bundled photo model.

        `overrides` takes the keys of `phicap caption`: `{"search.bs": 5, "device": "cpu"}`.
        """
        path = PHOTO_MODEL if run is None else Path(run).expanduser()
        return cls(TrainedRun.load(path, overrides or {}))

    @property
    def reads_regions(self) -> bool:
        """Whether it is a swell-shrink run, which has sub-captions and can summarize phrases."""
        return isinstance(self._run.model.settings, RegionModelSettings)

    def caption(
        self,
        images: Iterable[ImageSource] | ImageSource,
        sub_captions: bool = False,
        *,
        include: Iterable[str] | str = (),
        count: int = 1,
    ) -> list[Caption]:
        """A caption for each path or Pillow image. Raises `ImageError` if one cannot be read.

        It contains every phrase of `include`, and has up to `count` - 1 `alternatives`.
        """
        captions = []
        for result in self.stream(images, sub_captions, include=include, count=count):
            if isinstance(result, ImageError):
                raise result
            captions.append(result)
        return captions

    def stream(
        self,
        images: Iterable[ImageSource] | ImageSource,
        sub_captions: bool = False,
        *,
        include: Iterable[str] | str = (),
        count: int = 1,
    ) -> Iterator[Caption | ImageError]:
        """Yields each image's caption, or its error, in order and as it is made."""
        wishes = Wishes.checked(self._run.model, include, count)
        if sub_captions:
            self._region_settings("Sub-captions need")
        sources = iter([images] if isinstance(images, str | os.PathLike | Image.Image) else images)
        size = parse_settings(EncoderSettings, self._run.config["encoder"], "encoder").batch_size
        batches = iter(lambda: list(islice(sources, size)), [])
        for batch in in_workers(self._see, batches, ahead=False):
            seen = [x for x in batch if isinstance(x, _Seen)]
            captions = self._captions(seen, sub_captions, wishes)
            yield from (item if isinstance(item, ImageError) else next(captions) for item in batch)

    def summarize(self, phrases: Iterable[Phrase | str], size: Size | None = None) -> Caption:
        """The caption that a swell-shrink run makes of these phrases, the most salient first.

        A run that reads boxes needs each phrase's, and the `size` of their image.
        """
        settings = self._region_settings("Summarizing needs")
        if settings.reads_codes:
            raise PhicapError("This run is summary-first: it reads regions' vectors, not phrases.")
        given = [
            Phrase(each, 0.0, kept=True, used=False) if isinstance(each, str) else each
            for each in ([phrases] if isinstance(phrases, str) else phrases)
        ]
        if settings.reads_boxes and not (size and all(phrase.box for phrase in given)):
            raise PhicapError("This run reads boxes. Give each phrase its box, and pass `size`.")
        width, height = size or (1, 1)
        regions = [
            Region(x.text, _scaled(x.box or (0, 0, width, height), 1 / width, 1 / height))
            for x in given
        ]
        (caption,) = self._run.model.caption([regions], self._run.search)
        read = (replace(x, used=y.used) for x, y in zip(given, caption.phrases, strict=False))
        return replace(caption, phrases=tuple(read), size=size)

    def _see(self, source: ImageSource) -> _Seen | ImageError:
        try:
            # The caller may pass one lazy Pillow image twice, and two threads cannot load it.
            with _LOADING if isinstance(source, Image.Image) else nullcontext():
                image, size = open_reduced(source, self._sight.least_side)
            return _Seen(size, self._sight.prepare(image, source))
        except ImageError as error:
            return error

    def _captions(
        self, images: list[_Seen], sub_captions: bool, wishes: Wishes
    ) -> Iterator[Caption]:
        model, inputs = self._run.model, self._sight.inputs([image.prepared for image in images])
        captions = model.located(inputs, wishes.captions(model, inputs, self._run.search))
        for image, its_inputs, caption in zip(images, inputs, captions, strict=True):
            if self.reads_regions or (model.reads_phrases and model.settings.grid):
                caption = _in_pixels(caption, image.size)
            if sub_captions:
                regions = its_inputs[: len(caption.phrases)]
                caption = replace(caption, sub_captions=self._sub_captions(regions))
            yield caption

    def _sub_captions(self, regions: list[Region]) -> tuple[SubCaption, ...]:
        """Section 4.3, but each is summarized afresh: a backward LSTM has seen what follows."""
        parts = [regions[:count] for count in range(1, len(regions) + 1)]
        captions = zip(parts, self._run.model.caption(parts, self._run.search), strict=True)
        return tuple(SubCaption(len(x), coverage(x), caption.text) for x, caption in captions)

    def _region_settings(self, what: str) -> RegionModelSettings:
        if not isinstance(settings := self._run.model.settings, RegionModelSettings):
            raise PhicapError(
                f"{what} a model that reads regions, such as swell_shrink, not {settings.name}."
            )
        return settings


def _scaled(box: Box, across: float, down: float) -> Box:
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down


def _in_pixels(caption: Caption, size: Size) -> Caption:
    phrases = tuple(replace(x, box=x.box and _scaled(x.box, *size)) for x in caption.phrases)
    others = tuple(_in_pixels(other, size) for other in caption.alternatives)
    return replace(caption, phrases=phrases, size=size, alternatives=others)
