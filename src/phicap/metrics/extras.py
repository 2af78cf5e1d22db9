"""The scores that `eval`, `score` and `compare` add on request. Only they download anything."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.data.captions import CaptionedImage
from phicap.data.locating import photos_in
from phicap.data.shards.paths import photo_exists
from phicap.data.table import references_of
from phicap.errors import PhicapError, some
from phicap.metrics.chair import Chair, ChairFiles
from phicap.metrics.plugin import load_metrics
from phicap.metrics.scores import ImageMetric, Scorer, Texts


@dataclass(frozen=True)
class Extras:
    """The user's choice of scores, and the files that those scores need."""

    meteor: bool = True
    spice: bool = False
    metrics: Sequence[str] = ()
    instances: Sequence[Path] = ()
    synonyms: Path | None = None
    image_score: bool = False
    images: Path | None = None
    """The photos' folder. Giving it, or `image_model`, turns the image score on."""
    image_model: str | os.PathLike[str] | None = None
    check: bool = False
    human: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.synonyms and not self.instances:
            raise PhicapError("CHAIR's synonyms go with the images' objects: add --instances FILE.")

    @property
    def needs_no_references(self) -> bool:
        """Whether a score was chosen that looks at the photos, and so works without references."""
        return self._has_image_score or self.check

    @property
    def _has_image_score(self) -> bool:
        return bool(self.image_score or self.images or self.image_model)

    def require_usable(self, images: Sequence[CaptionedImage]) -> None:
        """Raises any error that can be found before there are captions, such as a missing photo."""
        load_metrics(self.metrics)
        self._chair(images)
        if self.needs_no_references:
            self.photos(images)

    def scorer(self, images: Sequence[CaptionedImage], tokenizer: str) -> Scorer:
        """Returns a scorer for `images` that has the chosen metrics."""
        added = load_metrics(self.metrics)
        image_metrics: list[ImageMetric] = list(self._chair(images))
        if self.needs_no_references:
            image_metrics.extend(self._by_photos(self.photos(images)))
        return Scorer(references_of(images), tokenizer, added, image_metrics)

    def scores(self, scorer: Scorer, captions: list[str], alternatives: Texts) -> dict[str, Any]:
        """Returns the captions' scores, with the references' own under "human" if asked for."""
        human = {"human": scorer.human(self.meteor, self.spice).scores()} if self.human else {}
        return scorer.scores(captions, self.spice, self.meteor, alternatives) | human

    def _chair(self, images: Sequence[CaptionedImage]) -> list[Chair]:
        """Returns a list that holds CHAIR if the images' objects were given, and is else empty."""
        return [Chair(ChairFiles(self.instances, self.synonyms), images)] if self.instances else []

    def photos(self, images: Sequence[CaptionedImage]) -> list[Path]:
        """Returns the path of each image's photo, and raises if any is missing."""
        paths = [image.path if photo_exists(image.path) else None for image in images]
        if self.images:
            paths = photos_in(self.images, [image.name for image in images])
        missing = [image.name for image, path in zip(images, paths, strict=True) if not path]
        if missing:
            place = f"in {self.images}" if self.images else "here"
            raise PhicapError(
                f"{len(missing):,} of the {len(images):,} photos are not {place}: {some(missing)}. "
                "Name their folder with --images FOLDER."
            )
        return [path for path in paths if path]

    def _by_photos(self, photos: list[Path]) -> Iterator[ImageMetric]:
        """Yields the chosen metrics that look at the photos."""
        # These import torch, which the other scores do not need.
        from phicap.metrics.clip_score import ClipScore
        from phicap.metrics.image_score import SIGLIP, ImageScore, Supported
        from phicap.utils.devices import pick_device

        device = pick_device(self.device)
        if self.image_model not in (None, SIGLIP):
            yield ClipScore(str(self.image_model), photos, device)
        elif self._has_image_score:
            yield ImageScore(photos, device)
        if self.check:
            yield Supported(photos, device)


USUAL = Extras()
