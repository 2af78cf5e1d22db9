"""The shrink: a hierarchical LSTM summarizes the regions' phrases (paper, section 3.2).

Shapes: B images, N distinct phrases or regions, K width.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.data.regions import Region
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch, Regions
from phicap.models.base import Beam, InputShape
from phicap.models.settings import CaptionOptions
from phicap.models.swell_shrink.order import in_order
from phicap.models.swell_shrink.settings import ShrinkSearchSettings, ShrinkSettings
from phicap.models.swell_shrink.summarizers import SUMMARIZERS, Mean, Recurrent
from phicap.models.word_model import WordModel
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.step_decoder import EncodedImages
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import UNKNOWN, Vocabulary
from phicap.utils.devices import on_device

LEAST_CONFIDENCE = 2.0**-149  # The smallest float32, so that a score is finite.


class SwellShrink(WordModel):
    """Writes a caption from regions' phrases.

    Its loss, Eq. 1, is that of any `WordModel`, with the summary ρ in place of features.
    """

    Settings = ShrinkSettings
    Search = ShrinkSearchSettings
    settings: ShrinkSettings

    def __init__(self, settings: ShrinkSettings, vocabulary: Vocabulary, _: InputShape) -> None:
        width = settings.width
        super().__init__(settings, vocabulary, InputShape(width))
        self.generator = LSTMDecoder(settings, vocabulary.size, width)  # Lg, with We
        self.region_encoder = (
            nn.Linear(settings.region_width, width)  # section 4.5
            if "region_vectors" in settings.needs
            else Recurrent(width, directions=2)  # Ls
        )
        self.summarizer = SUMMARIZERS[settings.summarizer](width)  # Lρ

    @property
    def decoder(self) -> LSTMDecoder:  # type: ignore[override]
        return self.generator

    def encode(self, images: ImageBatch) -> EncodedImages:
        """Summarizes each image once, however many of its captions are in the batch."""
        return EncodedImages(self.summaries(images.regions).index_select(0, images.index))

    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        def with_regions(image: int, beam: Beam) -> Iterator[Caption]:
            regions = images.regions[image][: self.settings.k]
            for caption in beam:
                yield replace(caption, phrases=tuple(_phrase(x, caption.text) for x in regions))

        beams = super().search(decoders, images, options)
        return list(map(with_regions, images.index.tolist(), beams))

    def summaries(self, images: Regions) -> Tensor:
        """Returns each image's summary ρ (B, K), which is zero for an image without regions."""
        top = [regions[: self.settings.k] for regions in images]
        ranked = self._spoiled(top) if self.training else list(map(self._in_order, top))
        summaries_BK = self.generator.start.new_zeros(len(images), self.settings.width)
        if regions := [region for each in ranked for region in each]:
            table_NK, rows = self._vectors(regions)
            if self.settings.standardise:
                table_NK = _standardised(table_NK)
            row = iter(rows)
            sequences = [[next(row) for _ in each] for each in ranked if each]
            boxes = [region.box for region in regions]
            found = self.summarizer(table_NK, sequences, boxes)
            if self.settings.shortcut:
                found = found + Mean()(table_NK, sequences, boxes)
            places = self.generator.ids([[at for at, each in enumerate(ranked) if each]])
            summaries_BK = summaries_BK.index_copy(0, places, found.to(summaries_BK.dtype))
        if self.settings.standardise:
            summaries_BK = _standardised(summaries_BK)
        dropped_BK: Tensor = self.feature_input(summaries_BK)
        return dropped_BK

    def _in_order(self, regions: Sequence[Region]) -> list[Region]:
        # The image's own phrases are the seed, so that its caption does not depend on the batch.
        rng = random.Random(repr([region.text for region in regions]))
        return in_order(regions, self.settings.order, rng)

    def _spoiled(self, images: Regions) -> list[list[Region]]:
        """Drops and swaps some regions, since the swell does better on its training images."""
        settings = self.settings
        rng = random.Random(int(torch.randint(2**62, ())))
        pool = [region for regions in images for region in regions]
        spoiled = []
        for regions in images:
            kept = [region for region in regions if rng.random() >= settings.region_dropout]
            swapped = [
                rng.choice(pool) if rng.random() < settings.region_swap else region
                for region in kept
            ]
            spoiled.append(in_order(swapped, settings.order, rng))
        return spoiled

    def _vectors(self, regions: Sequence[Region]) -> tuple[Tensor, list[int]]:
        """Returns a table (N, K), and each region's row of it. A repeated phrase is read once."""
        embedding = self.generator.embedding.weight
        if "region_vectors" in self.settings.needs:
            codes = on_device(np.array([x.code for x in regions]), self.device, embedding.dtype)
            return self.region_encoder(codes), list(range(len(regions)))
        rows: dict[str, int] = {}
        places = [rows.setdefault(region.text, len(rows)) for region in regions]
        words = (self.vocabulary.tokenize(text)[: self.settings.max_length] for text in rows)
        phrases = [self.vocabulary.encode(phrase) or (UNKNOWN,) for phrase in words]
        return self.region_encoder(embedding, phrases), places


def _standardised(vectors_NK: Tensor) -> Tensor:
    return functional.layer_norm(vectors_NK, vectors_NK.shape[1:])


def _phrase(region: Region, caption: str) -> Phrase:
    score = math.log2(max(region.confidence, LEAST_CONFIDENCE))
    used = f" {' '.join(tokenize(region.text))} " in f" {' '.join(tokenize(caption))} "
    return Phrase(region.text, score, True, used, region.box, region.confidence)
