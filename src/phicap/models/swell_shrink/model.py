"""The shrink: a hierarchical LSTM summarizes the regions' phrases (paper, section 3.2).

Shapes: B images, N distinct phrases or regions, K width.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.layers.decoder import Decoder
from phicap.layers.joint import jointly
from phicap.layers.word_search import WordSearch
from phicap.models.base import CaptionModel, Loss
from phicap.models.swell_shrink.settings import ShrinkSearchSettings, ShrinkSettings
from phicap.models.swell_shrink.summarizers import SUMMARIZERS, Mean, Recurrent
from phicap.regions.order import in_order
from phicap.search.beam import Hypothesis
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import UNKNOWN, Vocabulary

Words = tuple[int, ...]
Images = Sequence[Sequence[Region]]
LEAST_CONFIDENCE = 2.0**-149  # The smallest float32, so that a score is finite.


class SwellShrink(CaptionModel[Words]):
    Settings = ShrinkSettings
    Search = ShrinkSearchSettings
    batches_by_image = True
    joins = True
    settings: ShrinkSettings

    def __init__(self, settings: ShrinkSettings, vocabulary: Vocabulary, _: int) -> None:
        width = settings.width
        super().__init__(settings, vocabulary, width)  # The generator's features are ρ.
        self.generator = Decoder(settings, vocabulary.size, width)  # Lg, with We
        self.region_encoder = (
            nn.Linear(settings.swell.width, width)  # section 4.5
            if settings.reads_codes
            else Recurrent(width, directions=2)  # Ls
        )
        self.summarizer = SUMMARIZERS[settings.summarizer](width)  # Lρ

    def example(self, pair: Pair) -> Words:
        return self.vocabulary.encode(pair.tokens[: self.settings.max_length])

    def prepare(self, examples: Sequence[Words]) -> None:
        self.generator.prepare(examples)

    def loss(self, images: Images, examples: Sequence[Words]) -> Loss:
        """Equation 1. An image's captions share one summary."""
        distinct = {id(regions): regions for regions in images}
        rows = {key: row for row, key in enumerate(distinct)}
        summaries_BK = self.summaries(list(distinct.values()))
        hidden = self.generator.read_words(summaries_BK, examples, [rows[id(x)] for x in images])
        bits = self.generator.bits(hidden, self.generator.targets(examples))
        return Loss({"words": bits}, len(hidden))

    def scores(self, inputs: Images, examples: Sequence[Words], images: Sequence[int]) -> Tensor:
        hidden = self.generator.read_words(self.summaries(inputs), examples, images)
        return self.generator.scores(hidden, examples)

    def see(self, images: Images) -> Tensor:
        return self.summaries(images)

    def search(self, images: Images, settings: ShrinkSearchSettings) -> list[Caption]:
        return list(map(next, self.beams(images, settings)))

    def beams(
        self, images: Images, settings: ShrinkSearchSettings, _: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        def captions(regions: Sequence[Region], beam: list[Hypothesis]) -> Iterator[Caption]:
            for caption in self.in_words(beam, settings):
                phrases = (_phrase(region, caption.text) for region in regions[: self.settings.k])
                yield replace(caption, phrases=tuple(phrases))

        longest = self.settings.max_length
        generator = jointly([member.generator for member in self.members])
        words = WordSearch(generator, settings.bs, 1, longest, settings.prior_weight)
        beams = self.word_beams(words, self.see_jointly(images), settings)
        return list(map(captions, images, beams))

    def summaries(self, images: Images) -> Tensor:
        """ρ (B, K). It is zero for an image without regions."""
        ranked = self._ranked(images)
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
        seen_BK: Tensor = self.feature_input(summaries_BK)
        return seen_BK

    def _ranked(self, images: Images) -> list[list[Region]]:
        order, top = self.settings.order, [each[: self.settings.k] for each in images]
        if not self.training:
            # Seeded by the image's own phrases, so that its caption does not depend on the batch.
            return [in_order(x, order, random.Random(repr([r.text for r in x]))) for x in top]
        # The swell is surer of its own training images than of new ones, so spoil them a little.
        rng = random.Random(int(torch.randint(2**62, ())))
        pool, spoiled = [region for each in top for region in each], []
        for each in top:
            kept = [region for region in each if rng.random() >= self.settings.region_dropout]
            swapped = [
                rng.choice(pool) if rng.random() < self.settings.region_swap else x for x in kept
            ]
            spoiled.append(in_order(swapped, order, rng))
        return spoiled

    def _vectors(self, regions: Sequence[Region]) -> tuple[Tensor, list[int]]:
        """A table (N, K), and each region's row of it. A phrase that recurs is read once."""
        embedding = self.generator.embedding.weight
        if self.settings.reads_codes:
            codes = torch.from_numpy(np.array([region.code for region in regions])).to(embedding)
            return self.region_encoder(codes), list(range(len(regions)))
        rows: dict[str, int] = {}
        places = [rows.setdefault(region.text, len(rows)) for region in regions]
        longest, tokenize = self.settings.max_length, self.vocabulary.tokenize
        phrases = [self.vocabulary.encode(tokenize(text)[:longest]) or (UNKNOWN,) for text in rows]
        return self.region_encoder(embedding, phrases), places


def _standardised(vectors_NK: Tensor) -> Tensor:
    return functional.layer_norm(vectors_NK, vectors_NK.shape[1:])


def _phrase(region: Region, caption: str) -> Phrase:
    score = math.log2(max(region.confidence, LEAST_CONFIDENCE))
    used = f" {' '.join(tokenize(region.text))} " in f" {' '.join(tokenize(caption))} "
    return Phrase(region.text, score, True, used, region.box, region.confidence)
