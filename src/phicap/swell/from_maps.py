"""The swells that read the encoder's feature maps with a network, which a run stores."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from phicap.data.across_sets import benchmark_ids
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageTable, Regions
from phicap.inputs.cache import FeatureStore
from phicap.inputs.maps import MapStore
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.alignment import phrases_to_align
from phicap.swell.cache import Network, swelled
from phicap.swell.captions import chunked_groups
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.swell.detector import Detector
from phicap.swell.folder import SwellFolder, SwellPhotos
from phicap.swell.stored import StoredSwell
from phicap.text.vocabulary import Vocabulary
from phicap.utils.random_state import own_random_state


class MapSwell(StoredSwell):
    network: Network

    @abstractmethod
    def new_network(self, vocabulary: Vocabulary) -> Network: ...

    def read(self, stored: SwellFolder) -> None:
        with own_random_state():
            network = self.new_network(stored.vocabulary())
        stored.load_into(network)
        self.network = network.to(self.encoder.device).eval()

    def swell(self, features_BD: Tensor, maps_BCHW: Tensor) -> Regions:
        return self.network.swell(maps_BCHW)

    @cached_property
    def _features(self) -> FeatureStore | None:
        return FeatureStore(self.encoder) if self.setup.with_features else None

    @property
    def location(self) -> Path:
        return MapStore(self.encoder).folder

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return MapStore(self.encoder, self._features).readable(captions, splits)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        paths = [image.path for image in images]
        return ImageTable(
            features=self._features.features(paths) if self._features else None,
            regions=swelled(self.network, self.encoder, paths, "swelling"),
        )

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.model.k > self.settings.proposals:
            raise PhicapError(
                f"model.k={self.model.k}, but the swell gives {self.settings.proposals} regions at "
                "most. Train one with a higher model.swell.proposals."
            )
        return super().prepare(captions, splits, training)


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

        self._training = SwellTraining(captions, self.setup, training, self.settings, start)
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
        groups = [image.captions for image in self._images]
        found = []
        for pairs in chunked_groups(groups, self._chunker, self.setup):
            phrases: set[str] = set()
            for pair in pairs:
                phrases.update(phrases_to_align(pair, False))
                phrases.update(phrases_to_align(pair, self.settings.align.verbs))
            found.append(phrases)
        return found
