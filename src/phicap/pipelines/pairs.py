"""Turns captions into the pairs that a model learns (phi-LSTM paper, sections V and VI-C)."""

import logging
import math
from sys import intern
from typing import Any

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import Chunker
from phicap.chunking.pair import Pair, few_phrases
from phicap.models.base import CaptionModel
from phicap.text.vocabulary import TextSettings

MOST_CUT = 0.05

log = logging.getLogger(__name__)


def caption_pairs(
    texts: list[str], model: CaptionModel[Any], chunker: Chunker | None, text: TextSettings
) -> list[Pair]:
    tokenize = model.vocabulary.tokenize
    if chunker:
        pairs = cached_pairs(chunker, texts)
        if tokenize.name != "alphanumeric":
            for index, caption in enumerate(texts):
                tokens = tokenize(caption)
                if tokens != pairs[index].tokens:
                    pairs[index] = pairs[index].retokenized(tokens, tokenize.widths(caption))
    else:
        pairs = [Pair.from_spans(list(map(intern, tokenize(caption)))) for caption in texts]
    if model.has_own_tokenizer:
        return [Pair(pair.units, caption) for pair, caption in zip(pairs, texts, strict=True)]
    if text.rare_words == "drop":
        return [pair.keeping(model.vocabulary.__contains__) for pair in pairs]
    return pairs


def warn_of_unusual(pairs: list[Pair], model: CaptionModel[Any]) -> None:
    warning = few_phrases(pairs) if model.reads_phrases else None
    if warning:
        log.warning("%s.", warning)
    longest = getattr(model.settings, "max_length", math.inf)
    too_long = [pair for pair in pairs if len(pair.units) > longest]
    share_cut = len(too_long) / len(pairs)
    if share_cut > MOST_CUT:
        log.warning(
            "%.0f%% of the captions lose their end at model.max_length=%d.",
            100 * share_cut,
            longest,
        )
