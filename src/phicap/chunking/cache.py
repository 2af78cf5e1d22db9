"""Remembering where captions' phrases lie, because chunking COCO takes minutes."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from sys import intern

from phicap.chunking.chunkers.base import CAPTIONS_PER_CACHE_FILE, Chunker
from phicap.chunking.pair import Pair
from phicap.errors import PhicapError
from phicap.text import tokens
from phicap.text.tokens import tokenize
from phicap.utils.files import cache_folder, cache_key, read_cached, write_once
from phicap.utils.progress import in_batches
from phicap.utils.registry import code_digest


def cached_pairs(chunker: Chunker, captions: Sequence[str]) -> list[Pair]:
    """Returns each caption's pair, and chunks only the batches that the cache lacks."""
    code = _rules_digest(), *code_digest(type(chunker))
    described = (*code, chunker.identity, chunker.settings.model_dump(mode="json"))
    folder = cache_folder("chunks")
    pairs = []
    for batch in in_batches(captions, CAPTIONS_PER_CACHE_FILE, "chunking", "captions"):
        path = folder / f"{cache_key(*described, list(batch))}.json"
        write_once(path, partial(_spans, chunker, batch))
        pairs += read_cached(path, partial(_pairs, batch))
    return pairs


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


@cache
def _rules_digest() -> str:
    """Returns a digest of all code that decides phrases, so that an edit is seen at once."""
    files = [Path(tokens.__file__), *sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
