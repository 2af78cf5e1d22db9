"""BLEU's counts and CIDEr-D, from references whose n-grams are counted once.

Shapes: T texts, E entries, each a distinct n-gram of one text, P pairs of an entry or a caption
with one of its image's references.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phicap.metrics.statistics import Array

Integers = NDArray[np.int64]
ORDERS = 4
SIGMA = 6  # Of CIDEr-D's penalty on a difference in length.
BASE = 2**32  # Two numbers make one key, as its digits.


class Overlap(NamedTuple):
    bleu: Array
    """For each caption: matched n-grams by order, all n-grams by order, and the closest length."""
    cider: Array


class _Entries(NamedTuple):
    """Sorted by text, and then by n-gram."""

    texts: Integers
    grams: Integers
    counts: Integers


class _Numbering:
    """Numbers the references' keys. Other keys get the numbers after those, for one call."""

    def __init__(self, keys: Integers) -> None:
        self.keys = _distinct(keys)

    def __call__(self, keys: Integers) -> Integers:
        numbers, known = _find(self.keys, keys)
        numbers[~known] = len(self.keys) + np.unique(keys[~known], return_inverse=True)[1]
        return numbers


class ReferenceNgrams:
    """Texts are tokenized already. The document frequencies are those of all these images."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._sizes = np.array([len(texts) for texts in references])
        texts = [text.split() for text in chain.from_iterable(references)]
        self._words = {x: at for at, x in enumerate(dict.fromkeys(chain.from_iterable(texts)))}
        self._lengths = np.array([len(words) for words in texts])
        self._numberings: list[_Numbering] = []
        self._entries = list(self._count(texts))
        images_T = np.arange(len(references)).repeat(self._sizes)
        self._weights, self._norms = [], []
        for entries in self._entries:
            once_an_image = _distinct(images_T[entries.texts] * BASE + entries.grams)
            frequencies = np.bincount(once_an_image % BASE)
            # The last is for every n-gram that no reference has.
            weights = np.log(len(references)) - np.log(np.append(frequencies, 1))
            self._weights.append(weights)
            self._norms.append(_norms(entries, weights[entries.grams], len(texts)))
        self._keys = [entries.texts * BASE + entries.grams for entries in self._entries]

    def overlap(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Overlap:
        """`images` gives each caption's image, where they are not one each."""
        images_T = np.arange(len(self._sizes)) if images is None else np.array(images)
        if len(images_T) != len(captions):
            raise ValueError(f"{len(captions)} captions for {len(images_T)} images")
        texts = [caption.split() for caption in captions]
        lengths_T, sizes_T = np.array([len(words) for words in texts]), self._sizes[images_T]
        firsts_T = (self._sizes.cumsum() - self._sizes)[images_T]
        starts_T = sizes_T.cumsum() - sizes_T
        captions_P, nth_P = _spread(sizes_T)
        references_P = firsts_T[captions_P] + nth_P

        matched, similarity_P = [], np.zeros(len(captions_P))
        for order, entries in enumerate(self._count(texts)):
            weights_E = self._weights[order].take(entries.grams, mode="clip")
            of, nth = _spread(sizes_T[entries.texts])
            keys = (firsts_T[entries.texts[of]] + nth) * BASE + entries.grams[of]
            at, found = _find(self._keys[order], keys)
            of, nth, in_reference = of[found], nth[found], self._entries[order].counts[at[found]]
            clipped = np.minimum(entries.counts[of], in_reference)

            most_E = np.zeros_like(entries.counts)
            np.maximum.at(most_E, of, clipped)
            matched.append(np.bincount(entries.texts, most_E, len(texts)))
            pairs = starts_T[entries.texts[of]] + nth
            products_P = np.bincount(pairs, clipped * in_reference * weights_E[of] ** 2, len(nth_P))
            norms_P = _norms(entries, weights_E, len(texts))[captions_P]
            norms_P *= self._norms[order][references_P]
            similarity_P += products_P / np.where(norms_P > 0, norms_P, 1)

        caption_P, reference_P = lengths_T[captions_P], self._lengths[references_P]
        closest_T = (
            np.minimum.reduceat(abs(caption_P - reference_P) * BASE + reference_P, starts_T) % BASE
        )
        # pycocoevalcap takes the number of word pairs for the length.
        gaps_P = (caption_P - 1).clip(0) - (reference_P - 1).clip(0)
        similarity_P *= np.exp(-(gaps_P**2) / (2 * SIGMA**2))
        totals = [(lengths_T - order).clip(0) for order in range(ORDERS)]
        return Overlap(
            np.column_stack([*matched, *totals, closest_T]).astype(float),
            10 * np.add.reduceat(similarity_P, starts_T) / (ORDERS * sizes_T),
        )

    def _count(self, texts: list[list[str]]) -> Iterator[_Entries]:
        """Each order's entries. The first call, with the references, numbers the n-grams."""
        words, numbers = list(chain.from_iterable(texts)), self._words.copy()
        ids = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int64)
        lengths = np.array([len(text) for text in texts])
        owners, places = _spread(lengths)
        left = lengths[owners] - places
        starts, grams = np.arange(len(ids)), np.zeros_like(ids)
        for order in range(ORDERS):
            fits = left[starts] > order
            starts = starts[fits]
            keys = grams[fits] * BASE + ids[starts + order]
            if order == len(self._numberings):
                self._numberings.append(_Numbering(keys))
            grams = self._numberings[order](keys)
            distinct, counts = np.unique(owners[starts] * BASE + grams, return_counts=True)
            yield _Entries(distinct // BASE, distinct % BASE, counts)


def _spread(sizes: Integers) -> tuple[Integers, Integers]:
    """For groups of these sizes, end to end: each member's group, and its place in it."""
    groups = np.arange(len(sizes)).repeat(sizes)
    return groups, np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups]


def _distinct(keys: Integers) -> Integers:
    """Asked for counts, NumPy sorts, which for these keys is quicker than its hashing."""
    return np.unique(keys, return_counts=True)[0]


def _find(table: Integers, keys: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Each key's place in a sorted table, and whether it is there."""
    places = table.searchsorted(keys)
    found = places < len(table)
    found[found] = table[places[found]] == keys[found]
    return places, found


def _norms(entries: _Entries, weights_E: Array, texts: int) -> Array:
    return np.sqrt(np.bincount(entries.texts, (entries.counts * weights_E) ** 2, texts))
