"""Training the regression swell, from captions alone."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from scipy import sparse

from phicap.chunking.pair import Pair
from phicap.data.across_sets import HeldOut, benchmark_ids
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.regions import Region
from phicap.data.shards.paths import photo_exists
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageTable
from phicap.inputs.cache import FeatureStore
from phicap.inputs.identity import FOREIGN
from phicap.inputs.maps import MapStore
from phicap.inputs.source import EncoderSource
from phicap.inputs.statistics import channel_statistics
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.alignment import Aligner
from phicap.swell.calibration import Calibration
from phicap.swell.captions import chunked_groups
from phicap.swell.folder import UNSEEN, SwellFolder, SwellPhotos
from phicap.swell.phrase_list import PhraseList, commonest_phrases, long_phrases, phrases_of_image
from phicap.swell.regression import PhraseProposer
from phicap.swell.share_regression import RegressionFit, summed_shares
from phicap.swell.stages import fit_stage
from phicap.swell.unseen import image_keys, write_unseen
from phicap.text.vocabulary import Vocabulary
from phicap.training.examples import Examples
from phicap.training.transfer import carry_over
from phicap.utils import ranks
from phicap.utils.views import evenly

CALIBRATION_PHOTOS = 1000
PHOTOS_PER_VALIDATION_PHOTO = 20  # The aligner validates on a few of its own photos.

log = logging.getLogger(__name__)


class RegressionTraining:
    def __init__(
        self,
        source: EncoderSource,
        training: TrainingSetup,
        settings: SwellSettings,
        parent: SwellFolder | None,
    ) -> None:
        """With a `parent`, it fine-tunes that swell."""
        self.source = source
        self.data = source.setup.data
        self.training = training
        self.settings = settings
        self.parent = parent
        self.start = PhraseProposer.read(parent, settings) if parent else None

    def prepare(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        """Lists the phrases and encodes the photos. Returns the set without unreadable ones."""
        train = captions.require("train")
        groups = [image.captions for image in train] + list(self.training.texts)
        chunked = chunked_groups(groups, self.training.chunker, self.source.setup)
        by_name = {image.name: pairs for image, pairs in zip(train, chunked, strict=False)}
        listed = self._without_held_out(captions)
        self.pairs = {image.name: by_name[image.name] for image in listed}
        self.text_pairs = chunked[len(train) :]
        self.phrases = self._phrase_list([*self.pairs.values(), *self.text_pairs])

        self.box_images = self._box_images(listed)
        if self.box_images:
            encoder = self.source.encoder
            store = MapStore(encoder, None if self.source.setup.file else FeatureStore(encoder))
            broken = store.fill([image.path for image in self.box_images])
            self.box_images = [image for image in self.box_images if image.path not in broken]
            captions = captions.without(broken)
        kept = self.source.extract(captions, splits)
        self.images = [image for image in kept.require("train") if image.name in self.pairs]
        self.keys = image_keys(self.images)
        return kept

    def run(self, folder: RunFolder) -> dict[str, Any]:
        """Saves the swell, and returns what the run's record keeps of it."""
        words = (text.split() for text in self.phrases.texts)
        vocabulary = Vocabulary.count(words, min_count=1)
        if self.start:
            vocabulary = self.start.vocabulary.extended(vocabulary)
        aligner = self._aligner(vocabulary, folder) if len(self.box_images) > 1 else None
        proposer = ranks.on_first(lambda: self._proposer(vocabulary, aligner, folder))

        ids = (benchmark_ids(image, self.data) for image in self.images)
        photos = SwellPhotos.of([image.path for image in self.images], ids)
        if self.parent:
            photos = photos.joined(self.parent.photos())
        SwellFolder.of(folder).save(proposer, photos)
        counts = {"images": len(self.images), "phrases": len(self.phrases.texts)}
        return {"labels": "model-labelled", **counts}

    def _without_held_out(self, captions: CaptionSet) -> list[CaptionedImage]:
        """Returns the training photos that are no copy of a validation or test photo."""
        images = captions.require("train")
        stated = [benchmark_ids(image, self.data) for image in images]
        found = HeldOut.among([image.path for image in images], stated, captions, self.data)
        held_out = found.val | found.test
        kept = [image for image, ids in zip(images, found.ids, strict=True) if not ids & held_out]
        if not kept:
            raise PhicapError(
                "Every training photo is a copy of a validation or test photo, so the swell has "
                "none to learn from."
            )
        return kept

    def _phrase_list(self, chunked: Sequence[Sequence[Pair]]) -> PhraseList:
        most = self.settings.regression.phrases
        things, self.barely_listed = commonest_phrases(chunked, most, self.settings.max_length)
        if self.start:  # The parent's phrases come first, so that its terms keep their places.
            things = {**self.start.phrases.things, **things}
            self.barely_listed -= self.start.phrases.things.keys()
        if not things:
            raise PhicapError(
                "No noun phrase occurs in the captions of two training photos, so the swell has "
                "nothing to propose. Add photos, or choose another model."
            )
        return PhraseList(things)

    def _box_images(self, images: Sequence[CaptionedImage]) -> list[CaptionedImage]:
        """Returns the photos from which the aligner learns where phrases lie."""
        most = self.settings.regression.box_photos
        if not most or self.source.setup.identity.checksum == FOREIGN:
            return []
        usable = [image for image in images if self._things(image)]
        if self.source.setup.file:
            usable = [image for image in usable if photo_exists(image.path)]
        if len(usable) < 2 or self.source.encoder.map_channels is None:
            log.warning("Without photos and their feature maps, each box will be the whole image.")
            return []
        return [usable[place] for place in evenly(len(usable), most)]

    def _things(self, image: CaptionedImage) -> list[str]:
        """Returns the noun phrases of an image's captions, as far as the swell can propose them."""
        found = []
        for pair in self.pairs[image.name]:
            phrases = long_phrases(pair, self.settings.max_length)
            listed = (things for text, things in phrases if text in self.phrases.things)
            found += sorted(set(chain.from_iterable(listed)))
        return found

    def _aligner(self, vocabulary: Vocabulary, folder: RunFolder) -> Aligner:
        log.info("Alignment: learning where each phrase of the captions lies.")
        encoder = self.source.encoder
        maps = MapStore(encoder).maps([image.path for image in self.box_images])
        things = list(map(self._things, self.box_images))
        aligner = Aligner(self.settings, vocabulary, encoder.map_shape()[0])
        aligner.input.standardise(*channel_statistics(maps, dim=1))
        aligner.prepare(things)
        if self.start and self.start.aligner:
            new_words = vocabulary.size - self.start.vocabulary.size
            carry_over(aligner, self.start.aligner.state_dict(), new_words)

        held_out = 1 + len(things) // PHOTOS_PER_VALIDATION_PHOTO
        train, val = (
            Examples.one_an_image(
                things[part], ImageTable(maps=replace(maps, rows=maps.rows[part]))
            )
            for part in (slice(held_out, None), slice(held_out))
        )
        aligner = aligner.to(encoder.device)
        epochs = self.settings.align.epochs
        fit_stage(aligner, train, val, epochs, self.settings, self.training, folder, "alignment")
        return aligner.cpu()

    def _proposer(
        self, vocabulary: Vocabulary, aligner: Aligner | None, folder: RunFolder
    ) -> PhraseProposer:
        """Fits the regression, and stores the training photos' regions for the shrink."""
        log.info("The swell: learning to choose among %d phrases.", len(self.phrases.texts))
        features = self.source.columns(self.images).features
        assert features
        shares_MT = self._shares([self.pairs[image.name] for image in self.images])
        earlier = self.start.regressions if self.start else []
        fitted = RegressionFit(
            features,
            shares_MT,
            self._shares(self.text_pairs),
            self.settings.regression.landmarks,
            self.settings.regression.ridge,
            partial(summed_shares, earlier, len(self.phrases.terms)) if earlier else None,
        )
        photos = list(evenly(len(self.images), CALIBRATION_PHOTOS))
        calibration = Calibration.fit(
            torch.cat(list(fitted.left_out(photos))),
            torch.from_numpy(shares_MT[photos].toarray()),
            torch.from_numpy(shares_MT.mean(axis=0)).float(),
        )
        regressions = [*earlier, fitted.regression]
        proposer = PhraseProposer(
            self.settings, self.phrases, regressions, calibration, vocabulary, aligner
        )
        path = SwellFolder.of(folder).path / UNSEEN
        write_unseen(path, self.keys, self._left_out(proposer, fitted), self.settings.max_regions)
        return proposer

    def _left_out(self, proposer: PhraseProposer, fitted: RegressionFit) -> Iterator[list[Region]]:
        """Yields each training photo's regions, without phrases that are listed thanks to it."""
        places = {
            text: at for at, text in enumerate(self.phrases.texts) if text in self.barely_listed
        }
        images = iter(self.images)
        for raw_BT in fitted.left_out(range(len(self.images))):
            barred = []
            for image in islice(images, len(raw_BT)):
                own = phrases_of_image(self.pairs[image.name], self.settings.max_length)
                barred.append([places[text] for text in own if text in places])
            yield from proposer.regions(proposer.calibration(raw_BT), barred)

    def _shares(self, images: Sequence[Sequence[Pair]]) -> sparse.csr_array:
        terms: list[int] = []
        values: list[float] = []
        ends = [0]
        for shares in map(self.phrases.shares, images):
            terms += shares.keys()
            values += shares.values()
            ends.append(len(terms))
        shape = (len(images), len(self.phrases.terms))
        return sparse.csr_array((values, terms, ends), shape, np.float32)
