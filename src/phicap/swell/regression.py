"""The default swell predicts the words of a photo's captions, and proposes phrases made of them.

It chooses phrases from the whole image's features, and then asks an aligner where each one lies.
Shapes: B images, D features, T terms, C channels, H × W patches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.regions import WHOLE_IMAGE, Region, box_around
from phicap.errors import PhicapError, first_line
from phicap.inputs.batch import Column, ImageTable, Regions
from phicap.inputs.source import EncoderSource
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.runs.folder import WEIGHTS, RunFolder
from phicap.runs.trained_source import TextRegions, TrainingSetup
from phicap.swell.alignment import Aligner
from phicap.swell.folder import SwellFolder
from phicap.swell.phrase_list import Chosen, PhraseList
from phicap.swell.share_regression import PHOTOS_PER_BATCH, ShareRegression
from phicap.swell.stored import StoredSwell
from phicap.text.vocabulary import Vocabulary
from phicap.utils.random_state import own_random_state
from phicap.utils.tensors import as_tensor, from_tensor


@dataclass(frozen=True)
class PhraseProposer:
    """All that the regression swell has learned."""

    settings: SwellSettings
    phrases: PhraseList
    regressions: list[ShareRegression]
    """Their predictions add up. There is one, and a further one for each fine-tuning."""
    vocabulary: Vocabulary
    """These are the aligner's words."""
    aligner: Aligner | None

    def shares(self, features_BD: Tensor) -> Tensor:
        """Returns (B, T) the predicted share of each image's captions that has each term."""
        total_BT = torch.zeros(len(features_BD), len(self.phrases.terms))
        for regression in self.regressions:
            shares_BT = regression.shares(features_BD)
            # The terms that a later fine-tuning added come last.
            total_BT += functional.pad(shares_BT, (0, total_BT.shape[1] - shares_BT.shape[1]))
        return total_BT

    def regions(
        self, shares_BT: Tensor, barred: Sequence[Sequence[int]] = ()
    ) -> list[list[Region]]:
        """Returns each image's phrases, all with the whole image as their box."""
        chosen = self.phrases.choose(shares_BT, self.settings.max_regions, barred)
        return list(map(self.as_regions, *(part.tolist() for part in chosen)))

    def as_regions(self, phrases: Sequence[int], confidences: Sequence[float]) -> list[Region]:
        texts = (self.phrases.texts[phrase] for phrase in phrases)
        both = zip(texts, confidences, strict=True)
        return [Region(text, WHOLE_IMAGE, confidence) for text, confidence in both if confidence]

    def boxed(self, regions: Sequence[Region], map_CHW: Tensor) -> list[Region]:
        """Gives each of one image's phrases the box around those of its noun phrases."""
        assert self.aligner
        things = [self.phrases.things[region.text] for region in regions]
        (found,) = self.aligner.label(map_CHW[None], [sorted(set(chain.from_iterable(things)))])
        boxes = {thing.text: thing.box for thing in found}
        return [
            region._replace(box=box_around([boxes[thing] for thing in own]))
            for region, own in zip(regions, things, strict=True)
        ]

    def state_dict(self) -> dict[str, Tensor]:
        stored = {"phrases": as_tensor(self.phrases.things)}
        for place, regression in enumerate(self.regressions):
            stored |= _prefixed(f"regression.{place}.", regression._asdict())
        return stored | _prefixed("aligner.", self.aligner.state_dict() if self.aligner else {})

    @classmethod
    def read(cls, stored: SwellFolder, settings: SwellSettings) -> Self:
        weights = stored.weights()
        vocabulary = stored.vocabulary()
        aligner = None
        try:
            if of_aligner := _under("aligner.", weights):
                with own_random_state():
                    aligner = Aligner(settings, vocabulary, len(of_aligner["input.mean"]))
                aligner.load_state_dict(of_aligner)
            parts = takewhile(bool, (_under(f"regression.{place}.", weights) for place in count()))
            regressions = [ShareRegression(**part) for part in parts]
            phrases = PhraseList(from_tensor(weights["phrases"]))
        except (KeyError, TypeError, RuntimeError) as error:
            raise stored.damaged(WEIGHTS, first_line(error)) from error
        return cls(settings, phrases, regressions, vocabulary, aligner)


class RegressionSwell(StoredSwell):
    proposer: PhraseProposer

    @cached_property
    def _features(self) -> EncoderSource:
        return EncoderSource(self.setup, {"features"}, self.model.grid)

    def read(self, stored: SwellFolder) -> None:
        self.proposer = PhraseProposer.read(stored, self.settings)

    def swell(self, features_BD: Tensor, maps_BCHW: Tensor) -> Regions:
        regions = self.proposer.regions(self.proposer.shares(features_BD))
        if not self.proposer.aligner:
            return regions
        return list(map(self.proposer.boxed, regions, maps_BCHW))

    # A data set's photos. Their boxes are not looked for, since the shrink does not read them.

    @property
    def location(self) -> Path:
        return self._features.location

    def extract(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        return self._features.extract(captions, splits)

    def columns(self, images: Sequence[CaptionedImage]) -> ImageTable:
        features = self._features.columns(images).features
        assert features
        return ImageTable(features=features, regions=self._swelled(features))

    def regions_of_texts(
        self,
        groups: Sequence[Sequence[str]],
        photos: Sequence[CaptionedImage],
        chunker: ChunkerSettings,
    ) -> TextRegions:
        """Swells made-up features, so that the phrases are about as noisy as a photo's."""
        from phicap.inputs.synthetic import with_synthetic

        captions = [photo.captions for photo in photos]
        made_up = with_synthetic(self._features.columns(photos), captions, groups).features
        assert made_up
        of_texts = replace(made_up, rows=made_up.rows[len(photos) :])
        owners = [place for place, group in enumerate(groups) for _ in group]
        return TextRegions(self._swelled(of_texts), owners)

    def _swelled(self, features: Column[Tensor]) -> Column[Regions]:
        """Swells a block of images when one of them is first asked for."""
        proposer = self.proposer
        blocks: dict[int, Chosen] = {}

        def regions(image: int) -> list[Region]:
            block, place = divmod(image, PHOTOS_PER_BATCH)
            if block not in blocks:
                rows = range(len(features))[block * PHOTOS_PER_BATCH :][:PHOTOS_PER_BATCH]
                shares_BT = proposer.shares(features[rows])
                blocks[block] = proposer.phrases.choose(shares_BT, self.settings.max_regions)
            return proposer.as_regions(*(part[place].tolist() for part in blocks[block]))

        return Column.by_image(regions, len(features))

    # Training

    def prepare(
        self, captions: CaptionSet, splits: Sequence[str], training: TrainingSetup
    ) -> CaptionSet:
        if self.setup.data.regions or self.model.needs != {"regions"}:
            raise PhicapError(
                "model.swell.name=regression goes neither with data.regions, nor with a shrink "
                "that reads boxes or regions' vectors. Set model.swell.name=dense_captioner."
            )
        return super().prepare(captions, splits, training)

    def prepare_training(
        self,
        captions: CaptionSet,
        splits: Sequence[str],
        training: TrainingSetup,
        start: RunFolder | None,
    ) -> CaptionSet:
        # Captioning must not import training.
        from phicap.swell.regression_training import RegressionTraining

        parent = SwellFolder.of(start) if start else None
        self._training = RegressionTraining(self._features, training, self.settings, parent)
        return self._training.prepare(captions, splits)

    def fit(self, run: RunFolder) -> dict[str, Any]:
        return self._training.run(run)


def _prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names = (name for name in tensors if name.startswith(prefix))
    return {name.removeprefix(prefix): tensors[name] for name in names}
