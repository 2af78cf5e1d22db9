"""Remembering where captions' phrases lie, because chunking COCO takes minutes."""

from collections.abc import Sequence
from functools import partial
from sys import intern

from phicap.chunking.chunkers.base import CAPTIONS_PER_CACHE_FILE, Chunker
from phicap.chunking.pair import Pair
from phicap.errors import PhicapError
from phicap.text.tokens import tokenize
from phicap.utils.files import cache_folder, cache_key, read_cached, write_once
from phicap.utils.kept import source_digest
from phicap.utils.progress import in_batches
from phicap.utils.registry import code_digest


def cached_pairs(chunker: Chunker, captions: Sequence[str]) -> list[Pair]:
    """Returns each caption's pair, and chunks only the batches that the cache lacks."""
    described = chunker_key(chunker)
    folder = cache_folder("chunks")
    pairs = []
    for batch in in_batches(captions, CAPTIONS_PER_CACHE_FILE, "chunking", "captions"):
        path = folder / f"{cache_key(described, list(batch))}.json"
        write_once(path, partial(_spans, chunker, batch))
        pairs += read_cached(path, partial(_pairs, batch))
    return pairs


def chunker_key(chunker: Chunker) -> str:
    """Returns a key made of all that decides the phrases that a chunker finds."""
    code = source_digest("text", "chunking"), code_digest(type(chunker))
    return cache_key(code, chunker.identity, chunker.settings.model_dump(mode="json"))


def _spans(chunker: Chunker, captions: Sequence[str]) -> list[object]:
    pairs = chunker.chunk(captions)
    if [pair.tokens for pair in pairs] != list(map(tokenize, captions)):
        raise PhicapError(
            f"chunker={chunker.settings.name} must give a pair for each caption, with exactly the "
            "words of `self.tokenize(caption)`."
        )
    return [pair.spans for pair in pairs]


def _pairs(captions: Sequence[str], spans: list[list[tuple[int, int]]]) -> list[Pair]:
    # Interned, or the words of COCO's captions would take 400 MB.
    words = (list(map(intern, tokenize(caption))) for caption in captions)
    return [
        Pair.from_spans(caption_words, caption_spans)
        for caption_words, caption_spans in zip(words, spans, strict=True)
    ]
