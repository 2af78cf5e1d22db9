"""The scores that `eval`, `score` and `compare` add on request. Only they download anything."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.data.captions import CaptionedImage
from phicap.data.locating import photos_in
from phicap.errors import PhicapError, some
from phicap.metrics.chair import Chair, ChairFiles
from phicap.metrics.plugin import load_metrics
from phicap.metrics.scores import ImageMetric, Scorer, Texts


@dataclass(frozen=True)
class Extras:
    meteor: bool = True
    spice: bool = False
    metrics: Sequence[str] = ()
    instances: Sequence[Path] = ()
    synonyms: Path | None = None
    image_score: bool = False
    images: Path | None = None
    """The photos' folder. It asks for the image score too, as `image_model` does."""
    image_model: str | os.PathLike[str] | None = None
    check: bool = False
    human: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.synonyms and not self.instances:
            raise PhicapError("CHAIR's synonyms go with the images' objects: add --instances FILE.")

    @property
    def needs_no_references(self) -> bool:
        return self._has_image_score or self.check

    @property
    def _has_image_score(self) -> bool:
        return bool(self.image_score or self.images or self.image_model)

    def require_usable(self, images: Sequence[CaptionedImage]) -> None:
        """All that can be refused before there are captions."""
        load_metrics(self.metrics)
        self._chair(images)
        if self.needs_no_references:
            self.photos(images)

    def scorer(self, images: Sequence[CaptionedImage], tokenizer: str) -> Scorer:
        added, chair = load_metrics(self.metrics), self._chair(images)
        by_photos = self._by_photos(self.photos(images)) if self.needs_no_references else ()
        return Scorer([x.captions for x in images], tokenizer, added, [*chair, *by_photos])

    def scores(self, scorer: Scorer, captions: list[str], alternatives: Texts) -> dict[str, Any]:
        human = {"human": scorer.human(self.meteor, self.spice).scores()} if self.human else {}
        return scorer.scores(captions, self.spice, self.meteor, alternatives) | human

    def _chair(self, images: Sequence[CaptionedImage]) -> list[Chair]:
        return [Chair(ChairFiles(self.instances, self.synonyms), images)] if self.instances else []

    def photos(self, images: Sequence[CaptionedImage]) -> list[Path]:
        found = [image.path if os.path.isfile(image.path) else None for image in images]
        if self.images:
            found = photos_in(self.images, [image.name for image in images])
        if missing := [x.name for x, path in zip(images, found, strict=True) if not path]:
            raise PhicapError(
                f"{len(missing):,} of the {len(images):,} photos are not "
                f"{f'in {self.images}' if self.images else 'here'}: {some(missing)}. "
                "Name their folder with --images FOLDER."
            )
        return list(filter(None, found))

    def _by_photos(self, photos: list[Path]) -> Iterator[ImageMetric]:
        from phicap.metrics.clip_score import ClipScore  # These bring torch.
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
