"""From a new image to what a run's model reads: its features, or its regions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from phicap.data.images import ImageSource
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.regions import Region
from phicap.errors import ImageError
from phicap.models.base import RegionModelSettings
from phicap.runs.swell_folder import SwellFolder
from phicap.runs.trained import TrainedRun
from phicap.vision.maps import compact, expand
from phicap.vision.views import View, patches_of


class Sight(ABC):
    least_side: int | None = 1
    """How small a JPEG may be decoded."""

    @abstractmethod
    def prepare(self, image: Image.Image, source: ImageSource) -> Any:
        """All that can fail for one image. What it returns is small, unlike the image."""

    @abstractmethod
    def inputs(self, prepared: Sequence[Any]) -> Any: ...


def sight_of(run: TrainedRun) -> Sight:
    if not isinstance(run.model.settings, RegionModelSettings):
        return _Viewing(run) if run.model.settings.grid else _Encoding(run)
    phrases = run.config["data"].get("phrases")
    return _Imported(Path(phrases)) if phrases else _Swelling(run)


class _Encoding(Sight):
    def __init__(self, run: TrainedRun) -> None:
        self.encoder = run.encoder()
        self.least_side = self.encoder.least_side

    def prepare(self, image: Image.Image, source: ImageSource) -> Tensor:
        return self.encoder.pixels(image)

    def inputs(self, prepared: Sequence[Tensor]) -> Any:
        return self.encoder.encode(prepared)


class _Viewing(_Encoding):
    def __init__(self, run: TrainedRun) -> None:
        super().__init__(run)
        self.grid = run.model.settings.grid

    def inputs(self, prepared: Sequence[Tensor]) -> View:
        features_BD, maps_BCHW = self.encoder.encode_both(prepared)
        # Rounded as the cache rounds, so that `caption` says what `eval` scored.
        patches_BPC = patches_of(compact(maps_BCHW), self.grid)
        return View(features_BD, patches_BPC, torch.arange(len(prepared)))


class _Swelling(_Encoding):
    def __init__(self, run: TrainedRun) -> None:
        super().__init__(run)
        self.swell = SwellFolder(run.folder).load(run.model.settings.swell, self.encoder)

    def inputs(self, prepared: Sequence[Tensor]) -> list[list[Region]]:
        return self.swell.swell(expand(compact(self.encoder.encode_maps(prepared))))


class _Imported(Sight):
    def __init__(self, path: Path) -> None:
        self.file = DenseCapFile(path)

    def prepare(self, image: Image.Image, source: ImageSource) -> list[Region]:
        if isinstance(source, Image.Image):
            raise ImageError(f"Phrases are found in {self.file.path} by file name. Pass a path.")
        try:
            return self.file.regions(Path(source))
        except ImageError as error:
            raise ImageError(f"{error} Name DenseCap's results as data.phrases=FILE.") from error

    def inputs(self, prepared: Sequence[list[Region]]) -> list[list[Region]]:
        return list(prepared)
