"""The chunker that needs no download: a tagger distilled from a parser's chunks."""

from collections.abc import Sequence

from phicap.chunking.chunkers.base import Chunker
from phicap.chunking.pair import Pair
from phicap.chunking.tagger import PhraseTagger
from phicap.files import BUNDLED
from phicap.progress import in_batches

TAGGER_FILE = BUNDLED / "chunker.json.gz"


class BuiltinChunker(Chunker):
    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        tagger = PhraseTagger.load(TAGGER_FILE)
        batches = in_batches(captions, 1000, "chunking", "captions")
        return [tagger.chunk(caption) for batch in batches for caption in batch]


CHUNKER = BuiltinChunker
