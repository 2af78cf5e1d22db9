"""The `results.json` of DenseCap's `run_model`."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from phicap.data.images import stored_frame, upright_box
from phicap.data.readers.records import parse_record
from phicap.data.regions import Region, RegionMaker
from phicap.errors import ImageError, PhicapError, some
from phicap.utils.files import read_json

EXPECTED = (
    'DenseCap writes "opt" with "image_size", and "results" with "img_name", "boxes", "scores" '
    'and "captions".'
)

log = logging.getLogger(__name__)


class _Result(BaseModel):
    img_name: str
    boxes: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    scores: list[FiniteFloat]
    captions: list[str]


class _Options(BaseModel):
    image_size: PositiveFloat


class _File(BaseModel):
    opt: _Options
    results: list[_Result]


class DenseCapFile:
    def __init__(self, path: Path) -> None:
        content = parse_record(_File, read_json(path), str(path), EXPECTED)
        self.path = path
        self._longer_side = content.opt.image_size
        self._results: dict[str, _Result] = {}
        self._make = RegionMaker()
        for result in content.results:
            name = PurePosixPath(result.img_name).name
            if not len(result.boxes) == len(result.scores) == len(result.captions):
                raise PhicapError(f"{path}: {name} has unequal numbers of boxes, scores, captions.")
            if self._results.setdefault(name, result) is not result:
                raise PhicapError(f"{path} has two results for {name}. Keep one.")

    def all_regions(self, photos: Sequence[Path]) -> list[list[Region]]:
        """Returns each photo's regions, and raises if the file lacks any of the photos."""
        if missing := [photo.name for photo in photos if photo.name not in self._results]:
            raise PhicapError(
                f"{self.path} has no phrases for {len(missing):,} of {len(photos):,} images: "
                f"{some(missing)}. Run DenseCap on those too."
            )
        regions = list(map(self.regions, photos))
        if self._make.dropped:
            log.info(
                "Dropped %d regions of %s with no area or word.", self._make.dropped, self.path
            )
        return regions

    def regions(self, photo: Path) -> list[Region]:
        """Returns a photo's regions, the most confident first."""
        result = self._results.get(photo.name)
        if result is None:
            raise ImageError(f"{self.path} has no phrases for {photo.name}.")
        # DenseCap scaled the pixels as they are stored, without heeding EXIF.
        (width, height), orientation = stored_frame(photo)
        scale = self._longer_side / max(width, height)
        regions = []
        proposals = zip(result.scores, result.boxes, result.captions, strict=True)
        for logit, (x, y, w, h), text in sorted(proposals, key=lambda proposal: -proposal[0]):
            confidence = (1 + math.tanh(logit / 2)) / 2  # This form of the sigmoid cannot overflow.
            size = (width * scale, height * scale)
            regions += self._make(text, (x, y, x + w, y + h), size, confidence)
        return [region._replace(box=upright_box(region.box, orientation)) for region in regions]
