"""The shrink: a hierarchical LSTM summarizes the regions' phrases (paper, section 3.2).

With `model.attention`, its generator also attends to the phrases, which `attention.py` describes.
Shapes: B rows, U distinct images, N phrases or regions, S steps, R regions of one image, K width,
V vocabulary.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phicap.data.regions import Region
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch, Regions
from phicap.models.base import Beam, InputShape
from phicap.models.settings import CaptionOptions
from phicap.models.swell_shrink.attention import CopyingDecoder, EncodedPhrases, RegionMemory
from phicap.models.swell_shrink.regions import REMEMBERED_PHRASES, regions_to_read, with_regions
from phicap.models.swell_shrink.settings import ShrinkSearchSettings, ShrinkSettings
from phicap.models.swell_shrink.summarizers import SUMMARIZERS, Mean, standardised
from phicap.models.swell_shrink.support import by_support
from phicap.models.word_model import WordModel, Words
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.step_decoder import EncodedImages
from phicap.text.caption import Caption
from phicap.text.sources import Pulls, word_sources
from phicap.text.vocabulary import UNKNOWN, Vocabulary
from phicap.utils.devices import on_device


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
        tied = settings.tie_embeddings
        reads_words = "region_vectors" not in settings.needs
        self.generator = (  # Lg, with We
            CopyingDecoder(settings, vocabulary.size, tied)
            if settings.attention and reads_words
            else LSTMDecoder(settings, vocabulary.size, width, settings.attention, tied)
        )
        self.region_encoder = (
            SUMMARIZERS[settings.region_encoder](width)  # Ls
            if reads_words
            else nn.Linear(settings.region_width, width)  # section 4.5
        )
        self.summarizer = SUMMARIZERS[settings.summarizer](width)  # Lρ
        self.memory = RegionMemory(width) if settings.attention else None

    @property
    def decoder(self) -> LSTMDecoder:  # type: ignore[override]
        return self.generator

    def encode(self, images: ImageBatch) -> EncodedImages:
        """Reads each image's regions once, however many of its captions are in the batch."""
        ranked = regions_to_read(images.regions, self.settings, self.training)
        return self._encoded(ranked, images.index)

    def summaries(self, images: Regions) -> Tensor:
        """Returns each image's summary ρ (B, K), which is zero for an image without regions."""
        return self.encode(ImageBatch.of_regions(images).to(self.device)).features

    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        beams = super().search(decoders, images, options)
        regions = [images.regions[image][: self.settings.k] for image in images.index.tolist()]
        supported = map(partial(by_support, search=options.search), beams, regions)
        return list(map(self._explained, supported, regions))

    def _encoded(self, ranked: Regions, index: Tensor) -> EncodedImages:
        """`ranked` has each distinct image's regions in the order in which they are read."""
        table_NK, rows = self._vectors([region for regions in ranked for region in regions])
        if self.settings.standardise:
            table_NK = standardised(table_NK)
        if self.memory is None:
            return EncodedImages(self._summaries(table_NK, rows, ranked).index_select(0, index))

        phrases_NK = table_NK.index_select(0, self.generator.ids([rows]))
        vectors_NK = self.memory.weighed(phrases_NK, ranked)
        summaries_UK = self._summaries(vectors_NK, range(len(rows)), ranked)
        summaries = EncodedImages(summaries_UK.index_select(0, index), index=index.cpu())
        encoded: EncodedImages = self.memory(summaries, vectors_NK, list(map(len, ranked)))
        if not isinstance(self.generator, CopyingDecoder):
            return encoded
        phrases = [[self._word_ids(region.text) for region in regions] for regions in ranked]
        return self.generator.with_slots(encoded, vectors_NK, phrases)

    def _summaries(self, table_NK: Tensor, rows: Sequence[int], ranked: Regions) -> Tensor:
        """`rows` gives each region's row of the table, for one image after the other."""
        summaries_UK = self.generator.start.new_zeros(len(ranked), self.settings.width)
        if rows:
            row = iter(rows)
            sequences = [[next(row) for _ in regions] for regions in ranked if regions]
            boxes = [region.box for regions in ranked for region in regions]
            found = self.summarizer(table_NK, sequences, boxes)
            if self.settings.shortcut:
                found = found + Mean()(table_NK, sequences)
            places = self.generator.ids([[at for at, regions in enumerate(ranked) if regions]])
            summaries_UK = summaries_UK.index_copy(0, places, found.to(summaries_UK.dtype))
        if self.settings.standardise:
            summaries_UK = standardised(summaries_UK)
        dropped_UK: Tensor = self.feature_input(summaries_UK)
        return dropped_UK

    def _vectors(self, regions: Sequence[Region]) -> tuple[Tensor, list[int]]:
        """Returns a table (N, K), and each region's row of it. A repeated phrase is read once."""
        embeddings_VK = self.generator.embeddings
        if not regions:
            return embeddings_VK[:0], []
        if "region_vectors" in self.settings.needs:
            codes = np.array([region.code for region in regions])
            vectors_NK = self.region_encoder(on_device(codes, self.device, embeddings_VK.dtype))
            return vectors_NK, list(range(len(regions)))
        rows: dict[str, int] = {}
        places = [rows.setdefault(region.text, len(rows)) for region in regions]
        return self.region_encoder(embeddings_VK, list(map(self._word_ids, rows))), places

    def _word_ids(self, text: str) -> Words:
        return _word_ids(self.vocabulary, text)[: self.settings.max_length]

    def _explained(self, beam: Beam, regions: Sequence[Region]) -> Iterator[Caption]:
        """Yields the captions with their regions. Nothing is computed until one is asked for."""
        captions = list(beam)
        sentences = [caption.text.split() for caption in captions]
        phrases = [self.vocabulary.tokenize(region.text) for region in regions]
        all_pulls = self._pulls(sentences, regions)
        for caption, words, pulls in zip(captions, sentences, all_pulls, strict=True):
            yield with_regions(caption, regions, words, word_sources(words, phrases, pulls))

    @torch.no_grad()
    def _pulls(self, sentences: list[list[str]], regions: Sequence[Region]) -> list[Pulls | None]:
        """Returns, for each word of each sentence, how hard each region pulled for that word."""
        if not (isinstance(self.generator, CopyingDecoder) and regions):
            return [None] * len(sentences)
        (ranked,) = regions_to_read([regions], self.settings, training=False)
        encoded = self._encoded([ranked], self.generator.ids([[0]]))
        assert isinstance(encoded, EncodedPhrases)
        ids = list(map(self.vocabulary.encode, sentences))
        pulls_SR = self.generator.pulls_by_region(encoded, ids)
        read_at = {id(region): place for place, region in enumerate(ranked)}
        pulls_SR = pulls_SR.cpu()[:, [read_at[id(region)] for region in regions]]
        return [pulls.tolist() for pulls in pulls_SR.split([len(words) + 1 for words in ids])]


@lru_cache(REMEMBERED_PHRASES)
def _word_ids(vocabulary: Vocabulary, text: str) -> Words:
    return vocabulary.encode(vocabulary.tokenize(text)) or (UNKNOWN,)
