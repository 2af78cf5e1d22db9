"""The swells that are trained first, and that a run stores."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from PIL import Image
from torch import Tensor

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource
from phicap.data.regions import Region
from phicap.errors import PhicapError, first_line
from phicap.inputs.batch import ImageBatch, ImageTable, Regions
from phicap.inputs.maps import compact, expand
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.base import Swell
from phicap.swell.folder import UNSEEN, SwellFolder
from phicap.swell.unseen import Unseen, image_keys
from phicap.utils import ranks
from phicap.utils.tensors import DAMAGE


class StoredSwell(Swell):
    gives_features = True
    _folder: SwellFolder

    @abstractmethod
    def prepare_training(
        self,
        captions: CaptionSet,
        splits: Sequence[str],
        training: TrainingSetup,
        start: RunFolder | None,
    ) -> CaptionSet:
        """Does `prepare`'s work for a new network, which may start from that of another run."""

    @abstractmethod
    def fit(self, run: RunFolder) -> dict[str, Any]:
        """Trains and stores a new network, and returns what the run should record of it."""

    @abstractmethod
    def read(self, stored: SwellFolder) -> None:
        """Loads the stored network."""

    @abstractmethod
    def swell(self, features_BD: Tensor, maps_BCHW: Tensor) -> Regions:
        """Returns the regions of new photos, given what the encoder made of them."""

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.model.k > self.settings.max_regions:
            raise PhicapError(
                f"model.k={self.model.k}, but the swell gives {self.settings.max_regions} regions "
                "at most. Train one with a higher model.swell.max_regions."
            )
        if self.settings.reuse:
            reused = RunFolder(self.settings.reuse)
            self._require_usable(reused, captions)
            self.open(reused)
            return self.extract(captions, splits)
        parent = training.init_from
        start = parent if parent and self._can_start_from(parent) else None
        if start:
            self._require_usable(start, captions)
        return self.prepare_training(captions, splits, training, start)

    def train_into(self, run: RunFolder) -> None:
        if "swell" in ranks.on_first(run.record):
            return
        if self.settings.reuse:
            reused = RunFolder(self.settings.reuse)
            folders = SwellFolder.of(reused).path, SwellFolder.of(run).path
            ranks.on_first(lambda: shutil.copytree(*folders, dirs_exist_ok=True))
            record = reused.record()["swell"]
        else:
            record = self.fit(run)
        ranks.on_first(lambda: run.note(swell=record))

    def open(self, run: RunFolder) -> None:
        self._folder = SwellFolder.of(run)
        self.read(self._folder)

    def load(self) -> int | None:
        return self.encoder.least_side

    def preprocess(self, image: Image.Image, source: ImageSource) -> Tensor:
        return self.encoder.pixels(image)

    def regions(self, photos: Sequence[Tensor]) -> list[list[Region]]:
        return list(map(list, self.batch(photos).regions))

    def batch(self, photos: Sequence[Tensor]) -> ImageBatch:
        features_BD, maps_BCHW = self.encoder.encode(photos)
        # The maps are rounded as the cache rounds them, so `caption` says what `eval` scored.
        rounded_BCHW = expand(compact(maps_BCHW)) if len(maps_BCHW) else maps_BCHW
        regions = self.swell(features_BD, rounded_BCHW)
        return replace(ImageBatch.of_regions(regions), features=features_BD)

    def training_columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        table = self.columns(images)
        path = self._folder.path / UNSEEN
        # Another network's vectors would mean nothing beside this one's.
        is_wanted = self.model.unseen_regions and "region_vectors" not in self.model.needs
        if not (is_wanted and path.exists()):
            return table
        try:
            unseen = Unseen(path)
        except (*DAMAGE, KeyError) as error:
            raise self._folder.damaged(UNSEEN, first_line(error)) from error
        assert table.regions
        return replace(table, regions=unseen.in_place_of(table.regions, image_keys(images)))

    def _can_start_from(self, parent: RunFolder) -> bool:
        """Says whether the parent stores a swell of this kind."""
        same_name = parent.config()["model"].get("swell", {}).get("name") == self.settings.name
        return same_name and SwellFolder.of(parent).path.exists()

    def _require_usable(self, earlier: RunFolder, captions: CaptionSet) -> None:
        stored = earlier.encoder()
        if not stored.same_as(self.setup.identity):
            raise PhicapError(
                f"The swell of {earlier.path} reads encoder={stored.name}, with weights whose "
                f"SHA-256 starts with {stored.checksum}. Choose that encoder and those weights."
            )
        held_out = [*captions.splits["val"], *captions.splits["test"]]
        if seen := SwellFolder.of(earlier).photos().among(held_out, self.setup.data):
            raise PhicapError(
                f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
                f"validation and test photos, such as {seen[0]}. Train a new one."
            )
