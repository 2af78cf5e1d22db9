"""Chunked captions as Arrow arrays of word ids, so that millions take little memory."""

from collections.abc import Iterable, Sequence
from sys import intern
from typing import TYPE_CHECKING

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import Chunker
from phicap.chunking.pair import Pair
from phicap.data.table import text_at, text_column
from phicap.text.tokenizer import Tokenizer
from phicap.utils.views import Mapped

if TYPE_CHECKING:
    from pyarrow import RecordBatch


def packed_captions(
    tokenize: Tokenizer, chunker: Chunker | None, texts: Sequence[str]
) -> "RecordBatch":
    """Returns the captions' pairs, packed. Without a chunker, each token is a unit of its own."""
    if chunker is None:
        return packed([Pair.from_spans(tokenize(caption)) for caption in texts])
    pairs = cached_pairs(chunker, texts)
    if tokenize.name != "alphanumeric":
        for index, caption in enumerate(texts):
            tokens = tokenize(caption)
            if tokens != pairs[index].tokens:
                pairs[index] = pairs[index].retokenized(tokens, tokenize.widths(caption))
    return packed(pairs)


def packed(pairs: Sequence[Pair]) -> "RecordBatch":
    """Returns a row for each pair, with its words and with the number of words in each unit."""
    import pyarrow

    numbers: dict[str, int] = {}
    ids = [[numbers.setdefault(word, len(numbers)) for word in pair.tokens] for pair in pairs]
    lists = pyarrow.array(ids, pyarrow.large_list(pyarrow.int32()))
    words = pyarrow.DictionaryArray.from_arrays(lists.values, text_column(numbers))
    sizes = [list(map(len, pair.units)) for pair in pairs]
    columns = {
        "words": pyarrow.LargeListArray.from_arrays(lists.offsets, words),
        "unit_sizes": pyarrow.array(sizes, pyarrow.large_list(pyarrow.int16())),
    }
    return pyarrow.record_batch(columns)


def joined(blocks: Iterable["RecordBatch"]) -> "RecordBatch":
    """Returns the rows of several results of `packed`, with one numbering of the words."""
    import pyarrow

    table = pyarrow.Table.from_batches([packed([]), *blocks]).unify_dictionaries()
    return pyarrow.record_batch({name: table[name].combine_chunks() for name in table.schema.names})


class PairTable:
    def __init__(self, batch: "RecordBatch") -> None:
        words, sizes = batch["words"], batch["unit_sizes"]
        known = words.values.dictionary
        self._words = [intern(text_at(known, number)) for number in range(len(known))]
        self._ids = words.values.indices.to_numpy()
        self._first_words = words.offsets.to_numpy()
        self._sizes = sizes.values.to_numpy()
        self._first_units = sizes.offsets.to_numpy()

    def pair(self, row: int) -> Pair:
        ids = self._ids[self._first_words[row] : self._first_words[row + 1]].tolist()
        sizes = self._sizes[self._first_units[row] : self._first_units[row + 1]].tolist()
        words = tuple(map(self._words.__getitem__, ids))
        units = []
        start = 0
        for size in sizes:
            units.append(words[start : start + size])
            start += size
        return Pair(tuple(units))

    def pairs(self) -> Sequence[Pair]:
        return Mapped(self.pair, range(len(self._first_words) - 1))
