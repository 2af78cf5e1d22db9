"""The chunker that needs no download: a tagger distilled from a parser's chunks."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

from phicap.chunking.chunkers.base import Chunker
from phicap.chunking.pair import Pair
from phicap.chunking.tagger import TAGGER_FILE, PhraseTagger, bundled_tagger
from phicap.utils.progress import in_batches


class BuiltinChunker(Chunker):
    only_english = True

    @property
    def identity(self) -> str:
        return hashlib.sha256(TAGGER_FILE.read_bytes()).hexdigest()

    @cached_property
    def tagger(self) -> PhraseTagger:
        return bundled_tagger()

    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        batches = in_batches(captions, 1000, "chunking", "captions")
        return [self.tagger.chunk(caption) for batch in batches for caption in batch]
