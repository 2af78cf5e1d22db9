"""Counts the words of a data set's captions, which a large set needs only once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

from phicap.data.captions import CaptionSet
from phicap.data.table import key_of
from phicap.text.tokenizer import Tokenizer
from phicap.text.vocabulary import TextSettings, Vocabulary
from phicap.utils.kept import derived_key, kept_json, source_digest
from phicap.utils.parallel import by_blocks

CAPTIONS_PER_BLOCK = 20_000
CAPTIONS_WORTH_PROCESSES = 1_000_000


class WordCounts(NamedTuple):
    words: Counter[str]
    longest: int
    """This is the number of words in the longest caption."""


def count_words(texts: Sequence[str], tokenize: Tokenizer) -> WordCounts:
    def count_all() -> WordCounts:
        count = partial(_count, tokenize)
        is_long = len(texts) >= CAPTIONS_WORTH_PROCESSES
        words: Counter[str] = Counter()
        longest = 0
        for block in by_blocks(count, texts, CAPTIONS_PER_BLOCK, is_long, "counting", "captions"):
            words.update(block.words)
            longest = max(longest, block.longest)
        return WordCounts(words, longest)

    key = derived_key("words", source_digest("text"), asdict(tokenize), key_of(texts))
    words, longest = kept_json(key, count_all)
    return WordCounts(Counter(words), longest)


def _count(tokenize: Tokenizer, texts: list[str]) -> WordCounts:
    words: Counter[str] = Counter()
    longest = 0
    for tokens in map(tokenize, texts):
        words.update(tokens)
        longest = max(longest, len(tokens))
    return WordCounts(words, longest)


def training_vocabulary(
    captions: CaptionSet, text: TextSettings, text_only: Sequence[str] = ()
) -> Vocabulary:
    counts = count_words(captions.captions("train"), text.tokenize).words
    counts.update(count_words(text_only, text.tokenize).words)
    return Vocabulary.of_counts(counts, text.min_count, text.tokenize)
