"""Turns captions into the pairs that a model learns (phi-LSTM paper, sections V and VI-C)."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from phicap.chunking.cache import chunker_key
from phicap.chunking.chunkers.base import CAPTIONS_PER_CACHE_FILE, Chunker
from phicap.chunking.chunkers.builtin import BuiltinChunker
from phicap.chunking.pair import Pair, few_phrases
from phicap.chunking.pair_table import PairTable, joined, packed_captions
from phicap.data.table import key_of
from phicap.models.base import CaptionModel
from phicap.text.tokenizer import Tokenizer
from phicap.text.vocabulary import TextSettings
from phicap.utils.kept import derived_key, kept_table, source_digest
from phicap.utils.parallel import by_blocks
from phicap.utils.views import Mapped, sample_of

if TYPE_CHECKING:
    from pyarrow import RecordBatch

MOST_CUT = 0.05
CAPTIONS_LOOKED_AT = 10_000
CAPTIONS_WORTH_PROCESSES = 200_000

log = logging.getLogger(__name__)


def caption_pairs(
    texts: Sequence[str], model: CaptionModel[Any], chunker: Chunker | None, text: TextSettings
) -> Sequence[Pair]:
    pairs = chunked(texts, model.vocabulary.tokenize, chunker)
    if model.has_own_tokenizer:
        return Mapped(lambda place: Pair(pairs[place].units, texts[place]), range(len(texts)))
    if text.rare_words == "drop":
        return Mapped(lambda pair: pair.keeping(model.vocabulary.__contains__), pairs)
    return pairs


def chunked(texts: Sequence[str], tokenize: Tokenizer, chunker: Chunker | None) -> Sequence[Pair]:
    """Returns each caption's pair. Those of a large set are memory-mapped from the cache."""

    def make() -> "RecordBatch":
        # Other chunkers hold a GPU or a Java process, or may be known only to this process.
        is_portable = chunker is None or type(chunker) is BuiltinChunker
        is_long = is_portable and len(texts) >= CAPTIONS_WORTH_PROCESSES
        work = partial(packed_captions, tokenize, chunker)
        label = "chunking" if chunker else "tokenizing"
        return joined(by_blocks(work, texts, CAPTIONS_PER_CACHE_FILE, is_long, label, "captions"))

    rules = source_digest("text", "chunking"), asdict(tokenize), chunker and chunker_key(chunker)
    return PairTable(kept_table(derived_key("pairs", rules, key_of(texts)), make)).pairs()


def warn_of_unusual(pairs: Sequence[Pair], model: CaptionModel[Any]) -> None:
    sample = sample_of(pairs, CAPTIONS_LOOKED_AT)
    warning = few_phrases(sample) if model.reads_phrases else None
    if warning:
        log.warning("%s.", warning)
    longest = getattr(model.settings, "max_length", math.inf)
    too_long = [pair for pair in sample if len(pair.units) > longest]
    share_cut = len(too_long) / len(sample)
    if share_cut > MOST_CUT:
        log.warning(
            "%.0f%% of the captions lose their end at model.max_length=%d.",
            100 * share_cut,
            longest,
        )
