"""Captioning images from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from phicap.data.images import ImageSource, as_sources, open_reduced, read_once
from phicap.data.regions import Region, coverage
from phicap.data.words import checked_words
from phicap.errors import ImageError, PhicapError
from phicap.inference.boxes import Size, with_boxes
from phicap.inference.options import phrases_to_include, require_count, with_alternatives
from phicap.inference.trained import TrainedRun
from phicap.inputs.batch import ImageBatch
from phicap.inputs.encoders.base import parse_encoder
from phicap.inputs.workers import in_workers
from phicap.models.settings import CaptionOptions
from phicap.runs.finding import find_model
from phicap.runs.shipped import EVERYDAY, SHIPPED
from phicap.text.caption import Caption, Phrase, SubCaption, scaled

if TYPE_CHECKING:
    from phicap.inference.hub import LoadedHub

DETAIL_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
DETAIL_KEYS: dict[str, Any] = {
    "search.prompt": "Describe this image in a few sentences: the main things and how they look, "
    "the setting, and what kind of image it is.",
    "search.max_new_tokens": 140,
    "search.split_images": False,
}
_LOADING = Lock()


class _Photo(NamedTuple):
    size: Size
    preprocessed: object


class Captioner:
    """A trained model with its encoder, or a hub captioner. Make one with `Captioner.load`."""

    def __init__(self, run: "TrainedRun | LoadedHub") -> None:
        self._run = run
        # A captioner from the hub is no model of phicap's, and knows neither phrases nor regions.
        self._model = run.model if isinstance(run, TrainedRun) else None
        self._needs = self._model.settings.needs if self._model else {"photos"}
        self._generator = run.generator()
        self._source = run.source()
        self._least_side = self._source.load()

    @classmethod
    def load(
        cls,
        run: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        *,
        detail: bool = False,
    ) -> "Captioner":
        """Loads a run, an exported one, "hf:NAME", or "everyday", the default.

        `overrides` takes the keys of `phicap caption`: `{"search.bs": 5, "device": "cpu"}`.
        With `detail`, a hub captioner drafts several sentences, and the checker trims them.
        """
        if detail:
            run = DETAIL_MODEL if run is None else run
            overrides = DETAIL_KEYS | dict(overrides or {})
        found = EVERYDAY if run is None else find_model(run)
        if isinstance(found, Path):
            if detail:
                raise PhicapError(f"--detail needs a captioner from the hub, hf:NAME, not {run}.")
            return cls(TrainedRun.load(found, overrides or {}))
        from phicap.inference.hub import LoadedHub  # Runs start more quickly without it.

        return cls(replace(LoadedHub.load(found, overrides or {}), trims=detail))

    @property
    def name(self) -> str:
        if not isinstance(self._run, TrainedRun):
            return self._run.name
        for name, path in SHIPPED.items():
            if path == self._run.folder.path:
                return f"phicap's {name} model"
        return self._run.folder.name

    @property
    def reads_regions(self) -> bool:
        """Says whether this is a swell-shrink run, which can summarize phrases."""
        return "regions" in self._needs

    def caption(
        self,
        images: Iterable[ImageSource] | ImageSource,
        sub_captions: bool = False,
        *,
        include: Iterable[str] | str = (),
        count: int = 1,
        words: Iterable[str] | str = (),
    ) -> list[Caption]:
        """Returns a caption for each image. Raises `ImageError` if one cannot be read.

        It contains every phrase of `include`, and has up to `count` - 1 `alternatives`.
        `words` are further things that it may name.
        """
        captions = []
        for result in self.stream(images, sub_captions, include=include, count=count, words=words):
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
        words: Iterable[str] | str = (),
    ) -> Iterator[Caption | ImageError]:
        """Yields each image's caption, or its error, in order and as it is made."""
        require_count(count)
        included = phrases_to_include(self._model, include)
        nouns = checked_words(words)
        if nouns and not self._run.search.open_vocabulary:
            raise PhicapError(
                "Words can be added only with search.open_vocabulary=true, which `everyday` has."
            )
        if included and self._run.search.sampling:
            raise PhicapError(
                "Including a phrase needs beam search, and does not go with sampling."
            )
        options = CaptionOptions(self._run.search, included, words=nouns)
        if sub_captions:
            self._require_regions("Sub-captions need")
        sources = iter(as_sources(images))
        size = self.photos_per_batch()
        batches = iter(lambda: list(islice(sources, size)), [])
        for batch in in_workers(self._open, batches, ahead=False):
            photos = [x for x in batch if isinstance(x, _Photo)]
            captions = self._captions(photos, options, count, sub_captions)
            yield from (item if isinstance(item, ImageError) else next(captions) for item in batch)

    def summarize(self, phrases: Iterable[Phrase | str], size: Size | None = None) -> Caption:
        """Returns the caption that a swell-shrink run makes of phrases, the most salient first.

        A run that reads boxes needs each phrase's, and the `size` of their image.
        """
        self._require_regions("Summarizing needs")
        if "region_vectors" in self._needs:
            raise PhicapError("This run is summary-first: it reads regions' vectors, not phrases.")
        given = [
            Phrase(each, 0.0, kept=True, used=False) if isinstance(each, str) else each
            for each in ([phrases] if isinstance(phrases, str) else phrases)
        ]
        if "boxes" in self._needs and not (size and all(phrase.box for phrase in given)):
            raise PhicapError("This run reads boxes. Give each phrase its box, and pass `size`.")
        width, height = size or (1, 1)
        regions = [
            Region(
                phrase.text,
                scaled(phrase.box or (0, 0, width, height), 1 / width, 1 / height),
                1.0 if phrase.confidence is None else phrase.confidence,
            )
            for phrase in given
        ]
        (caption,) = self._generator.caption(ImageBatch.of_regions([regions]), self._run.search)
        read = (replace(x, used=y.used) for x, y in zip(given, caption.phrases, strict=False))
        return replace(caption, phrases=tuple(read), size=size)

    def photos_per_batch(self) -> int:
        if isinstance(self._run, TrainedRun):
            return parse_encoder(self._run.config["encoder"]).batch_size
        return self._run.photos_per_batch

    def _open(self, source: ImageSource) -> _Photo | ImageError:
        try:
            source = read_once(source)
            # The caller may pass one lazy Pillow image twice, and two threads cannot load it.
            with _LOADING if isinstance(source, Image.Image) else nullcontext():
                image, size = open_reduced(source, self._least_side)
            return _Photo(size, self._source.preprocess(image, source))
        except ImageError as error:
            return error

    def _captions(
        self, photos: list[_Photo], options: CaptionOptions[Any], count: int, sub_captions: bool
    ) -> Iterator[Caption]:
        if not photos:
            return
        images = self._source.batch([photo.preprocessed for photo in photos])
        by_phrases = bool(self._model and self._model.writes_phrases)
        captions = with_alternatives(self._generator, images, options, count, by_phrases)
        for at, (photo, caption) in enumerate(zip(photos, captions, strict=True)):
            caption = with_boxes(self._generator, images[at : at + 1], caption, photo.size)
            if sub_captions:
                regions = images.regions[at][: len(caption.phrases)]
                caption = replace(caption, sub_captions=self._sub_captions(regions))
            yield caption

    def _sub_captions(self, regions: Sequence[Region]) -> tuple[SubCaption, ...]:
        """Returns the caption after each further region, as in the paper's section 4.3.

        Each is summarized afresh, since a backward LSTM has already seen the later regions.
        """
        parts = [regions[:count] for count in range(1, len(regions) + 1)]
        captions = self._generator.caption(ImageBatch.of_regions(parts), self._run.search)
        both = zip(parts, captions, strict=True)
        return tuple(SubCaption(len(x), coverage(x), caption.text) for x, caption in both)

    def _require_regions(self, what: str) -> None:
        if not self.reads_regions:
            name = self._model.settings.name if self._model else self.name
            raise PhicapError(
                f"{what} a model that reads regions, such as swell_shrink, not {name}."
            )
