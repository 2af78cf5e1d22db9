"""The swells that read the encoder's feature maps with a network, which a run stores."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker, require_language
from phicap.data.across_sets import benchmark_ids
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.images import ImageSource
from phicap.data.regions import Region
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.maps import MapStore, compact, expand
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.alignment import phrases_to_align
from phicap.swell.base import Swell
from phicap.swell.cache import Network, swelled
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.swell.detector import Detector
from phicap.swell.folder import SwellFolder, SwellPhotos
from phicap.text.vocabulary import Vocabulary
from phicap.utils import ranks
from phicap.utils.random_state import own_random_state


class MapSwell(Swell):
    network: Network

    @abstractmethod
    def new_network(self, vocabulary: Vocabulary) -> Network: ...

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

    def load(self) -> int | None:
        return self.encoder.least_side

    def preprocess(self, image: Image.Image, source: ImageSource) -> Tensor:
        return self.encoder.pixels(image)

    def regions(self, photos: Sequence[Tensor]) -> list[list[Region]]:
        _, maps_BCHW = self.encoder.encode(photos)
        # The maps are rounded as the cache rounds them, so `caption` says what `eval` scored.
        return self.network.swell(expand(compact(maps_BCHW)))

    def batch(self, photos: Sequence[Tensor]) -> ImageBatch:
        return ImageBatch.of_regions(self.regions(photos))

    @property
    def location(self) -> Path:
        return MapStore(self.encoder).folder

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return MapStore(self.encoder).readable(captions, splits)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths = [image.path for image in images]
        return ImageTable(regions=swelled(self.network, self.encoder, paths, "swelling"))

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        most = min(self.settings.max_regions, self.settings.proposals)
        if self.model.k > most:
            raise PhicapError(
                f"model.k={self.model.k}, but the swell gives {most} regions at most. Train one "
                "with higher model.swell.max_regions and model.swell.proposals."
            )
        if self.settings.reuse:
            reused = RunFolder(self.settings.reuse)
            self._require_usable(reused, captions)
            self.open(reused)
            return self.extract(captions, splits)
        parent = training.init_from
        start = parent if parent and "swell" in parent.record() else None
        if start:
            self._require_usable(start, captions)
        return self.prepare_training(captions, splits, training, start)

    def train_into(self, run: RunFolder) -> None:
        if "swell" in ranks.on_first(run.record):
            return
        if self.settings.reuse:
            reused = RunFolder(self.settings.reuse)
            SwellFolder.of(run).save(self.network, SwellFolder.of(reused).photos())
            record = reused.record()["swell"]
        else:
            record = self.fit(run)
        ranks.on_first(lambda: run.note(swell=record))

    def open(self, run: RunFolder) -> None:
        stored = SwellFolder.of(run)
        with own_random_state():
            network = self.new_network(stored.vocabulary())
        stored.load_into(network)
        self.network = network.to(self.encoder.device).eval()

    def _require_usable(self, earlier: RunFolder, captions: CaptionSet) -> None:
        stored = earlier.encoder()
        if not stored.same_as(self.setup.identity):
            raise PhicapError(
                f"The swell of {earlier.path} reads encoder={stored.name}, with weights whose "
                f"SHA-256 starts with {stored.checksum}. Choose that encoder and those weights."
            )
        held_out = captions.splits["val"] + captions.splits["test"]
        if seen := SwellFolder.of(earlier).photos().among(held_out, self.setup.data):
            raise PhicapError(
                f"The swell of {earlier.path} was trained on {len(seen):,} of this data set's "
                f"validation and test photos, such as {seen[0]}. Train a new one."
            )


class DenseCaptionerSwell(MapSwell):
    """The paper's swell: a dense captioner, trained on the data set."""

    def new_network(self, vocabulary: Vocabulary) -> DenseCaptioner:
        return DenseCaptioner(self.settings, vocabulary, self.encoder.map_shape())

    def prepare_training(
        self,
        captions: CaptionSet,
        splits: Sequence[str],
        training: TrainingSetup,
        start: RunFolder | None,
    ) -> CaptionSet:
        from phicap.swell.training import SwellTraining  # Captioning must not import training.

        data = self.setup.data
        self._training = SwellTraining(captions, data, training, self.settings, self.encoder, start)
        kept = self.extract(captions, splits)
        broken = {image.path for image in captions.images} - {image.path for image in kept.images}
        self._training.extract(broken)
        return kept

    def fit(self, run: RunFolder) -> dict[str, Any]:
        return self._training.run(run)


class DetectorSwell(MapSwell):
    """A pretrained detector, which looks for the training captions' commonest phrases."""

    def new_network(self, vocabulary: Vocabulary) -> Detector:
        return Detector(self.settings, vocabulary)

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.setup.data.regions or "region_vectors" in self.model.needs:
            raise PhicapError(
                "With encoder=owlvit_base, the swell is a pretrained detector. It goes with "
                "neither data.regions nor model.arrangement=summary_first."
            )
        return super().prepare(captions, splits, training)

    def prepare_training(
        self,
        captions: CaptionSet,
        splits: Sequence[str],
        training: TrainingSetup,
        start: RunFolder | None,
    ) -> CaptionSet:
        kept = self.extract(captions, splits)
        self._images = kept.require("train")
        self._chunker = training.chunker
        return kept

    def fit(self, run: RunFolder) -> dict[str, Any]:
        paths = [image.path for image in self._images]
        maps = MapStore(self.encoder).maps(paths)
        detector = Detector.fitted(self._phrases(), maps, self.settings, self.encoder)
        ids = (benchmark_ids(image, self.setup.data) for image in self._images)
        SwellFolder.of(run).save(detector, SwellPhotos.of(paths, ids))
        return {"images": len(paths), "queries": len(detector.vocabulary.words)}

    def _phrases(self) -> list[set[str]]:
        """Returns the phrases of each training photo's captions, with and without their verbs."""
        texts = [text for image in self._images for text in image.captions]
        chunker = load_chunker(self._chunker, self.encoder.device)
        if self.setup.data.version > 1:
            require_language(chunker, texts)
        pairs = iter(cached_pairs(chunker, texts))
        found = []
        for image in self._images:
            phrases: set[str] = set()
            for pair in islice(pairs, len(image.captions)):
                phrases.update(phrases_to_align(pair, False))
                phrases.update(phrases_to_align(pair, self.settings.align.verbs))
            found.append(phrases)
        return found
