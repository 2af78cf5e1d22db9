"""Training the swell, from annotated regions or from captions alone."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from phicap.data.across_sets import HeldOut, Ids, benchmark_ids
from phicap.data.annotations import load_annotations
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.digests import photo_keys
from phicap.data.regions import WHOLE_IMAGE, BoxedImage, Region
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.inputs.batch import Column, ImageTable
from phicap.inputs.maps import MapStore
from phicap.inputs.source import InputSetup
from phicap.inputs.statistics import channel_statistics
from phicap.metrics.dense import dense_scores
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.nn.trainable import Trainable
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.swell.alignment import Aligner, phrases_to_align
from phicap.swell.cache import swelled
from phicap.swell.captions import chunked_groups
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.swell.folder import UNSEEN, SwellFolder, SwellPhotos
from phicap.swell.stages import fit_stage
from phicap.swell.unseen import write_unseen
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import Vocabulary
from phicap.training.examples import Examples
from phicap.training.loop import Figures
from phicap.training.transfer import carry_over
from phicap.utils import ranks
from phicap.utils.devices import memory_set_by
from phicap.utils.progress import shared_batches

Statistics = tuple[Tensor, Tensor]
"""These are the mean and the deviation of each channel of the feature maps."""
VALIDATION_IMAGES, VALIDATION_SHARE = 1000, 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Boxed:
    images: list[BoxedImage]
    maps: Column[Tensor]

    @property
    def regions(self) -> list[list[Region]]:
        return [image.regions for image in self.images]

    @property
    def phrases(self) -> list[list[str]]:
        return [[region.text for region in regions] for regions in self.regions]

    def only(self, places: list[int]) -> "Boxed":
        maps = replace(self.maps, rows=self.maps.rows[places])
        return Boxed([self.images[place] for place in places], maps)

    def examples(self, labels: list[Any]) -> Examples:
        return Examples.one_an_image(labels, ImageTable(maps=self.maps))


def _without_held_out(
    images: Sequence[BoxedImage], captions: CaptionSet, data: DataSettings
) -> tuple[list[BoxedImage], list[BoxedImage]]:
    """Returns the photos that are in no held-out split, and one copy of each validation photo."""
    stated = [image.benchmark_ids for image in images]
    held_out = HeldOut.among([image.path for image in images], stated, captions, data)
    for_training = []
    for_validation: dict[Ids, BoxedImage] = {}
    for image, own in zip(images, held_out.ids, strict=True):
        if own & held_out.test:
            continue
        if own & held_out.val:
            for_validation[own] = image
        else:
            for_training.append(image)
    return for_training, list(for_validation.values())[:VALIDATION_IMAGES]


class SwellTraining:
    """Building it checks the input. Then `extract` makes the feature maps, and `run` trains."""

    def __init__(
        self,
        captions: CaptionSet,
        setup: InputSetup,
        training: TrainingSetup,
        settings: SwellSettings,
        start: RunFolder | None = None,
    ) -> None:
        """With `start`, it fine-tunes that run's swell."""
        self.training = training
        self.settings = settings
        self.setup = setup
        self.encoder = setup.encoder()
        self.data = data = setup.data
        self.start = SwellFolder.of(start) if start else None
        if settings.labels == "captions" and data.regions:
            raise PhicapError("model.swell.labels=captions ignores data.regions. Drop one of them.")
        annotations = load_annotations(data, captions) if settings.labels == "auto" else None
        self.annotated = annotations is not None
        train_images, val_images = captions.splits["train"], captions.splits["val"]
        images = annotations.images if annotations else self._phrased([*train_images, *val_images])

        train, val = _without_held_out(images, captions, data)
        if not val:  # The two data sets share no validation photo.
            count = min(1 + len(train) // VALIDATION_SHARE, VALIDATION_IMAGES)
            train, val = train[:-count], train[-count:]
        texts = (tokenize(region.text) for image in train for region in image.regions)
        self.vocabulary = Vocabulary.count(texts, training.text.min_count)
        if not self.vocabulary.words:
            raise PhicapError(
                f"The swell has {len(train):,} images with phrases to train on, and in those no "
                f"word is seen {training.text.min_count} times (text.min_count)."
            )
        if self.start:
            self.vocabulary = self.start.vocabulary().extended(self.vocabulary)
        self.record: dict[str, Any] = {
            "labels": "annotated" if annotations else "model-labelled",
            "images": len(train),
            "regions": sum(len(image.regions) for image in train),
            "dropped": annotations.dropped if annotations else 0,
        }
        log.info(
            "The swell has %(regions)d %(labels)s regions of %(images)d training images. "
            "%(dropped)d with no area or word were dropped.",
            self.record,
        )
        self._images = train, val

    def extract(self, broken: Set[Path] = frozenset()) -> None:
        """`broken` are the photos that have been named as unreadable already."""
        store = MapStore(self.encoder)
        paths = [x.path for images in self._images for x in images if x.path not in broken]
        broken = broken | store.fill(paths)
        kept = [[x for x in images if x.path not in broken] for images in self._images]
        if not all(kept):
            raise PhicapError("The swell is left with no photos to train or to validate on.")
        self.train, self.val = (Boxed(x, store.maps([y.path for y in x])) for x in kept)

    def run(self, folder: RunFolder) -> dict[str, Any]:
        """Saves the swell, and returns what the run's record keeps of it."""
        statistics = channel_statistics(self.train.maps, dim=1)
        train, val = self.train, self.val
        if not self.annotated:
            log.info("Alignment: finding where each phrase of the captions lies.")
            aligner = Aligner(self.settings, self.vocabulary, self.encoder.map_shape()[0])
            aligner.input.standardise(*statistics)
            aligner.prepare(train.phrases)
            examples = train.examples(train.phrases), val.examples(val.phrases)
            self._fit(aligner, *examples, self.settings.align.epochs, folder, "alignment")
            train, val = self._labelled(aligner, train), self._labelled(aligner, val)

        log.info("The swell: training the dense captioner.")
        swell, best = self._dense_captioner(train, val, statistics, folder, "swell")
        if self.settings.folds > 1:
            self._swell_by_folds(train, val, statistics, folder)
        photos = SwellPhotos.of(
            [image.path for image in train.images], (image.benchmark_ids for image in train.images)
        )
        if self.start:
            photos = photos.joined(self.start.photos())
        SwellFolder.of(folder).save(swell, photos)
        return self.record | {"best": best} | (self._scores(swell) if self.annotated else {})

    def _dense_captioner(
        self, train: Boxed, val: Boxed, statistics: Statistics, folder: RunFolder, stage: str
    ) -> tuple[DenseCaptioner, Figures]:
        """Returns a trained dense captioner, with the figures of its best epoch."""
        swell = DenseCaptioner(self.settings, self.vocabulary, self.encoder.map_shape())
        swell.input.standardise(*statistics)
        swell.decoder.prepare([swell.words(region) for each in train.regions for region in each])
        if self.start:
            new_words = self.vocabulary.size - self.start.vocabulary().size
            carry_over(swell, self.start.weights(), new_words)
        examples = train.examples(train.regions), val.examples(val.regions)
        return swell, self._fit(swell, *examples, self.settings.epochs, folder, stage)

    def _swell_by_folds(
        self, train: Boxed, val: Boxed, statistics: Statistics, folder: RunFolder
    ) -> None:
        """Stores each training photo's regions, from a swell that learned from the other folds."""
        folds = min(self.settings.folds, len(train.images))
        if folds < 2:
            return
        keys: list[bytes] = []
        columns = []
        for fold in range(folds):
            log.info("Fold %d of %d: a swell for photos that it has not seen.", fold + 1, folds)
            others = train.only([at for at in range(len(train.images)) if at % folds != fold])
            swell, _ = self._dense_captioner(others, val, statistics, folder, f"fold_{fold + 1}")
            paths = [image.path for image in train.images[fold::folds]]
            keys += photo_keys(paths).tolist()
            columns.append(swelled(swell, self.encoder, paths, "swelling"))
        regions = (column[[at]][0] for column in columns for at in range(len(column)))
        path = SwellFolder.of(folder).path / UNSEEN
        ranks.on_first(lambda: write_unseen(path, keys, regions, self.settings.max_regions))

    def _phrased(self, images: Sequence[CaptionedImage]) -> list[BoxedImage]:
        """Until they are aligned, the captions' phrases lie on the whole image."""
        groups = [image.captions for image in images]
        chunked = chunked_groups(groups, self.training.chunker, self.setup)
        phrased = []
        for image, pairs in zip(images, chunked, strict=True):
            regions = [
                Region(text, WHOLE_IMAGE)
                for pair in pairs
                for text in phrases_to_align(pair, self.settings.align.verbs)
            ]
            ids = benchmark_ids(image, self.data)
            phrased += [BoxedImage(image.path, regions, ids)] if regions else []
        return phrased

    def _labelled(self, aligner: Aligner, split: Boxed) -> Boxed:
        def label(images: Sequence[int]) -> list[list[Region]]:
            return aligner.label(split.maps[images], [phrases[at] for at in images])

        phrases, size = split.phrases, self.settings.batch_size
        with memory_set_by("model.swell.batch_size", size):
            regions = shared_batches(label, range(len(phrases)), size, "boxing", "images")
        pairs = zip(split.images, regions, strict=True)
        return replace(split, images=[replace(image, regions=found) for image, found in pairs])

    def _fit(
        self,
        part: Trainable[Any],
        train: Examples,
        val: Examples,
        epochs: int,
        folder: RunFolder,
        name: str,
    ) -> Figures:
        part = part.to(self.encoder.device)
        return fit_stage(part, train, val, epochs, self.settings, self.training, folder, name)

    @torch.no_grad()
    def _scores(self, swell: DenseCaptioner) -> dict[str, float | None]:
        table = swelled(swell, self.encoder, [image.path for image in self.val.images], "swelling")
        scores = dense_scores(table[range(len(table))], self.val.regions)
        shown = ", ".join(f"{name} {x:.1f}" for name, x in scores.items() if x is not None)
        log.info("The swell, on %d validation images: %s.", len(table), shown)
        return scores
