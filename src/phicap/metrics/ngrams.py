"""BLEU's counts and CIDEr-D, from references whose n-grams are counted once.

Shapes: T texts, E entries, each a distinct n-gram of one text, P pairs of a caption with one of its
image's references, M pairs of an entry with such a reference.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phicap.metrics.statistics import Array

Integers = NDArray[np.int64]
ORDERS = 4
SIGMA = 6  # The width of CIDEr-D's penalty on a difference in length.
BASE = 2**32  # Two numbers make one key, `first * BASE + second`, which sorts as the pair does.


class Overlap(NamedTuple):
    bleu: Array
    """For each caption: matched n-grams by order, all n-grams by order, and the closest length."""
    cider: Array


class _Entries(NamedTuple):
    """How often each text has each of its n-grams, sorted by text and then by n-gram."""

    texts: Integers
    grams: Integers
    counts: Integers


class _Numbering:
    """Gives each distinct key of the references a number, from 0 up.

    A key that the references lack gets a number after those, which holds only for that call.
    """

    def __init__(self, keys: Integers) -> None:
        self.keys = _distinct(keys)

    def __call__(self, keys: Integers) -> Integers:
        numbers, known = _find(self.keys, keys)
        numbers[~known] = len(self.keys) + np.unique(keys[~known], return_inverse=True)[1]
        return numbers


class _Matches(NamedTuple):
    """The pairs of a caption's entry with a reference that has the same n-gram."""

    entries: Integers
    """The entry's place among the captions' entries."""
    references: Integers
    """The reference's place among those of its image."""
    counts: Integers
    """How often the reference has the n-gram."""


class ReferenceNgrams:
    """The n-grams of all images' references, against which captions are scored.

    All texts are tokenized already. The document frequencies are those of all these images.
    """

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._sizes = np.array([len(texts) for texts in references])
        texts = [text.split() for text in chain.from_iterable(references)]
        distinct_words = dict.fromkeys(chain.from_iterable(texts))
        self._words = {word: number for number, word in enumerate(distinct_words)}
        self._lengths = np.array([len(words) for words in texts])
        self._numberings: list[_Numbering] = []
        self._entries = list(self._count(texts))
        images_T = np.arange(len(references)).repeat(self._sizes)
        self._weights = []
        self._norms = []
        for entries in self._entries:
            once_an_image = _distinct(images_T[entries.texts] * BASE + entries.grams)
            frequencies = np.bincount(once_an_image % BASE)
            # The last weight is for every n-gram that no reference has.
            weights = np.log(len(references)) - np.log(np.append(frequencies, 1))
            self._weights.append(weights)
            self._norms.append(_norms(entries, weights[entries.grams], len(texts)))
        self._keys = [entries.texts * BASE + entries.grams for entries in self._entries]

    def overlap(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Overlap:
        """Returns BLEU's counts and CIDEr-D for each caption.

        `images` gives each caption's image. Without it, there must be one caption for each image.
        """
        images_T = np.arange(len(self._sizes)) if images is None else np.array(images)
        if len(images_T) != len(captions):
            raise ValueError(f"{len(captions)} captions for {len(images_T)} images")
        texts = [caption.split() for caption in captions]
        lengths_T = np.array([len(words) for words in texts])
        # Each caption's number of references, its first reference, and its first pair.
        sizes_T = self._sizes[images_T]
        firsts_T = (self._sizes.cumsum() - self._sizes)[images_T]
        starts_T = sizes_T.cumsum() - sizes_T
        captions_P, nth_P = _spread(sizes_T)
        references_P = firsts_T[captions_P] + nth_P

        matched = []
        similarity_P = np.zeros(len(captions_P))
        for order, entries in enumerate(self._count(texts)):
            matches = self._matches(order, entries, firsts_T, sizes_T)
            clipped_M = np.minimum(entries.counts[matches.entries], matches.counts)

            # BLEU counts an n-gram at most as often as any one reference has it.
            most_E = np.zeros_like(entries.counts)
            np.maximum.at(most_E, matches.entries, clipped_M)
            matched.append(np.bincount(entries.texts, most_E, len(texts)))

            # CIDEr-D takes the cosine of the caption's and the reference's weighted counts.
            weights_E = self._weights[order].take(entries.grams, mode="clip")
            pairs_M = starts_T[entries.texts[matches.entries]] + matches.references
            products_M = clipped_M * matches.counts * weights_E[matches.entries] ** 2
            products_P = np.bincount(pairs_M, products_M, len(captions_P))
            norms_P = _norms(entries, weights_E, len(texts))[captions_P]
            norms_P *= self._norms[order][references_P]
            similarity_P += products_P / np.where(norms_P > 0, norms_P, 1)

        caption_lengths_P = lengths_T[captions_P]
        reference_lengths_P = self._lengths[references_P]
        # The least key is that of the reference closest in length, and the shorter wins a tie.
        length_keys_P = abs(caption_lengths_P - reference_lengths_P) * BASE + reference_lengths_P
        closest_T = np.minimum.reduceat(length_keys_P, starts_T) % BASE
        # pycocoevalcap takes the number of word pairs for the length.
        gaps_P = (caption_lengths_P - 1).clip(0) - (reference_lengths_P - 1).clip(0)
        similarity_P *= np.exp(-(gaps_P**2) / (2 * SIGMA**2))
        totals = [(lengths_T - order).clip(0) for order in range(ORDERS)]
        return Overlap(
            np.column_stack([*matched, *totals, closest_T]).astype(float),
            10 * np.add.reduceat(similarity_P, starts_T) / (ORDERS * sizes_T),
        )

    def _matches(
        self, order: int, entries: _Entries, firsts_T: Integers, sizes_T: Integers
    ) -> _Matches:
        """Looks for each entry's n-gram in each reference of its caption.

        A caption has `sizes_T` references, which start at `firsts_T` among all references.
        """
        entries_M, nth_M = _spread(sizes_T[entries.texts])
        references_M = firsts_T[entries.texts[entries_M]] + nth_M
        keys_M = references_M * BASE + entries.grams[entries_M]
        places_M, is_there_M = _find(self._keys[order], keys_M)
        counts = self._entries[order].counts[places_M[is_there_M]]
        return _Matches(entries_M[is_there_M], nth_M[is_there_M], counts)

    def _count(self, texts: list[list[str]]) -> Iterator[_Entries]:
        """Yields the texts' entries for 1-grams, then for 2-grams, and so on.

        The first call, which is with the references, also numbers the n-grams.
        """
        words = list(chain.from_iterable(texts))
        numbers = self._words.copy()
        ids = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int64)
        lengths = np.array([len(text) for text in texts])
        owners, places = _spread(lengths)
        words_left = lengths[owners] - places
        starts = np.arange(len(ids))
        grams = np.zeros_like(ids)
        for order in range(ORDERS):
            fits = words_left[starts] > order
            starts = starts[fits]
            # An n-gram's key joins the number of its first n - 1 words with its last word.
            keys = grams[fits] * BASE + ids[starts + order]
            if order == len(self._numberings):
                self._numberings.append(_Numbering(keys))
            grams = self._numberings[order](keys)
            distinct, counts = np.unique(owners[starts] * BASE + grams, return_counts=True)
            yield _Entries(distinct // BASE, distinct % BASE, counts)


def _spread(sizes: Integers) -> tuple[Integers, Integers]:
    """Lays groups of these sizes end to end. Returns each member's group and its place in it."""
    groups = np.arange(len(sizes)).repeat(sizes)
    return groups, np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups]


def _distinct(keys: Integers) -> Integers:
    """Returns the distinct keys, sorted.

    Asked for counts, NumPy sorts, which for these keys is quicker than its hashing.
    """
    return np.unique(keys, return_counts=True)[0]


def _find(table: Integers, keys: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Returns each key's place in a sorted table, and whether it is there."""
    places = table.searchsorted(keys)
    is_there = places < len(table)
    is_there[is_there] = table[places[is_there]] == keys[is_there]
    return places, is_there


def _norms(entries: _Entries, weights_E: Array, texts: int) -> Array:
    """Returns the Euclidean norm of each text's weighted n-gram counts."""
    return np.sqrt(np.bincount(entries.texts, (entries.counts * weights_E) ** 2, texts))
