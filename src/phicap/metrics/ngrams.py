"""BLEU's counts and CIDEr-D, computed block by block, so that memory holds little but word ids.

Shapes: T captions, E entries, each a distinct n-gram of one text, P pairs of a caption with one of
its image's references, M pairs of an entry with such a reference.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phicap.metrics.statistics import Array

Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]
ORDERS = 4
SIGMA = 6  # The width of CIDEr-D's penalty on a difference in length.
BASE = 2**32  # Two numbers make one key, `first * BASE + second`, which sorts as the pair does.
IMAGES_PER_BLOCK = 4096


class Overlap(NamedTuple):
    bleu: Array
    """For each caption: matched n-grams by order, all n-grams by order, and the closest length."""
    cider: Array


class _Texts(NamedTuple):
    """The word ids of several texts, end to end."""

    ids: NDArray[np.int32]
    lengths: Integers

    @classmethod
    def of(cls, texts: Iterable[str], numbers: dict[str, int]) -> "_Texts":
        """A word that `numbers` lacks is added to it."""
        ids = array("i")
        lengths = array("q")
        for words in map(str.split, texts):
            ids.extend([numbers.setdefault(word, len(numbers)) for word in words])
            lengths.append(len(words))
        return cls(np.asarray(ids), np.asarray(lengths))

    def followed_by(self, others: "_Texts") -> "_Texts":
        return _Texts(np.append(self.ids, others.ids), np.append(self.lengths, others.lengths))

    def ngrams(self, size: int) -> tuple[Integers, Hashes, Integers]:
        """Returns each n-gram's text, the distinct n-grams, and each n-gram's place among those."""
        owners, places = _spread(self.lengths)
        starts = np.flatnonzero(places + size <= self.lengths[owners])
        hashes = np.zeros(len(starts), np.uint64)
        for word in range(size):
            hashes = _mixed(hashes + self.ids[starts + word].astype(np.uint64))
        distinct, grams = np.unique(hashes, return_inverse=True)
        return owners[starts], distinct, grams


class _Entries(NamedTuple):
    """How often each text has each of its n-grams, sorted by text and then by n-gram."""

    texts: Integers
    grams: Integers
    counts: Integers

    @classmethod
    def of(cls, texts: Integers, grams: Integers) -> "_Entries":
        distinct, counts = np.unique(texts * BASE + grams, return_counts=True)
        return cls(distinct // BASE, distinct % BASE, counts)

    def norms(self, weights: Array, texts: int) -> Array:
        """Returns the Euclidean norm of each text's weighted n-gram counts."""
        return np.sqrt(np.bincount(self.texts, (self.counts * weights[self.grams]) ** 2, texts))


class _Matches(NamedTuple):
    """The pairs of a caption's entry with a reference that has the same n-gram."""

    entries: Integers
    """The entry's place among the captions' entries."""
    references: Integers
    """The reference's place among those of all the captions."""
    counts: Integers
    """How often the reference has the n-gram."""

    @classmethod
    def between(cls, captions: _Entries, references: _Entries, sizes_T: Integers) -> "_Matches":
        """Looks for each entry's n-gram in each of the `sizes_T` references of its caption."""
        entries_M, nth_M = _spread(sizes_T[captions.texts])
        references_M = _starts(sizes_T)[captions.texts[entries_M]] + nth_M
        keys_M = references_M * BASE + captions.grams[entries_M]
        places_M, is_there_M = _find(references.texts * BASE + references.grams, keys_M)
        counts = references.counts[places_M[is_there_M]]
        return cls(entries_M[is_there_M], references_M[is_there_M], counts)


class ReferenceNgrams:
    """The references of all images, against which captions are scored.

    All texts are tokenized already. The document frequencies are those of all these images.
    """

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._sizes = np.array([len(texts) for texts in references], np.int64)
        self._first_texts = _starts(self._sizes)
        self._words: dict[str, int] = {}
        self._texts = _Texts.of(chain.from_iterable(references), self._words)
        self._first_words = _starts(self._texts.lengths)
        self._shared = [self._shared_ngrams(size) for size in range(1, ORDERS + 1)]

    def overlap(self, captions: Sequence[str], images: Sequence[int] | None = None) -> Overlap:
        """Returns BLEU's counts and CIDEr-D for each caption.

        `images` gives each caption's image. Without it, there must be one caption for each image.
        """
        images_T = np.arange(len(self._sizes)) if images is None else np.array(images)
        if len(images_T) != len(captions):
            raise ValueError(f"{len(captions)} captions for {len(images_T)} images")
        numbers = self._words.copy()
        blocks = [
            self._block_overlap(_Texts.of(captions[block], numbers), images_T[block])
            for block in _blocks(len(captions))
        ]
        return Overlap(*map(np.concatenate, zip(*blocks, strict=True)))

    def _block_overlap(self, captions: _Texts, images_T: Integers) -> Overlap:
        references = self._references_of(images_T)
        both = captions.followed_by(references)
        count = len(images_T)
        sizes_T = self._sizes[images_T]
        starts_T = _starts(sizes_T)
        captions_P, _ = _spread(sizes_T)

        matched = []
        similarity_P = np.zeros(len(captions_P))
        for size in range(1, ORDERS + 1):
            owners, distinct, grams = both.ngrams(size)
            is_caption = owners < count
            said = _Entries.of(owners[is_caption], grams[is_caption])
            expected = _Entries.of(owners[~is_caption] - count, grams[~is_caption])
            matches = _Matches.between(said, expected, sizes_T)
            clipped_M = np.minimum(said.counts[matches.entries], matches.counts)

            # BLEU counts an n-gram at most as often as any one reference has it.
            most_E = np.zeros_like(said.counts)
            np.maximum.at(most_E, matches.entries, clipped_M)
            matched.append(np.bincount(said.texts, most_E, count))

            # CIDEr-D takes the cosine of the caption's and the reference's weighted counts.
            weights = self._weights(size, distinct)
            products_M = clipped_M * matches.counts * weights[said.grams[matches.entries]] ** 2
            products_P = np.bincount(matches.references, products_M, len(captions_P))
            norms_P = said.norms(weights, count)[captions_P]
            norms_P *= expected.norms(weights, len(captions_P))
            similarity_P += products_P / np.where(norms_P > 0, norms_P, 1)

        caption_lengths_P = captions.lengths[captions_P]
        # The least key is that of the reference closest in length, and the shorter wins a tie.
        length_keys_P = abs(caption_lengths_P - references.lengths) * BASE + references.lengths
        closest_T = np.minimum.reduceat(length_keys_P, starts_T) % BASE
        # pycocoevalcap takes the number of word pairs for the length.
        gaps_P = (caption_lengths_P - 1).clip(0) - (references.lengths - 1).clip(0)
        similarity_P *= np.exp(-(gaps_P**2) / (2 * SIGMA**2))
        totals = [(captions.lengths - order).clip(0) for order in range(ORDERS)]
        return Overlap(
            np.column_stack([*matched, *totals, closest_T]).astype(float),
            10 * np.add.reduceat(similarity_P, starts_T) / (ORDERS * sizes_T),
        )

    def _references_of(self, images: Integers) -> _Texts:
        """Returns all references of the first of `images`, then those of the second, and so on."""
        owners, nth = _spread(self._sizes[images])
        texts = self._first_texts[images[owners]] + nth
        lengths = self._texts.lengths[texts]
        owners, nth = _spread(lengths)
        return _Texts(self._texts.ids[self._first_words[texts[owners]] + nth], lengths)

    def _shared_ngrams(self, size: int) -> tuple[Hashes, NDArray[np.int32]]:
        """Returns the n-grams that several images have, sorted, and how many images have each.

        The others need no entry, since CIDEr-D weighs them as it does those that no image has.
        """
        hashes = np.empty(len(self._texts.ids), np.uint64)
        filled = 0
        all_images = np.arange(len(self._sizes))
        for block in _blocks(len(all_images)):
            images = all_images[block]
            owners, distinct, grams = self._references_of(images).ngrams(size)
            images_of_texts, _ = _spread(self._sizes[images])
            once_an_image = distinct[_Entries.of(images_of_texts[owners], grams).grams]
            hashes[filled : filled + len(once_an_image)] = once_an_image
            filled += len(once_an_image)
        hashes = hashes[:filled]
        hashes.sort()
        is_repeat = np.concatenate([[False], hashes[1:] == hashes[:-1], [False]])
        firsts = np.flatnonzero(is_repeat[1:] & ~is_repeat[:-1])
        lasts = np.flatnonzero(is_repeat[:-1] & ~is_repeat[1:])
        return hashes[firsts], (lasts - firsts + 1).astype(np.int32)

    def _weights(self, size: int, ngrams: Hashes) -> Array:
        """Returns the inverse document frequency of each n-gram, as a logarithm."""
        shared, counts = self._shared[size - 1]
        places, is_shared = _find(shared, ngrams)
        frequencies = np.ones(len(ngrams))
        frequencies[is_shared] = counts[places[is_shared]]
        weights: Array = np.log(len(self._sizes)) - np.log(frequencies)
        return weights


def _mixed(values: Hashes) -> Hashes:
    """Hashes 64 bits as SplitMix64 does.

    Among a hundred million n-grams, the chance that any two share a hash is below a thousandth.
    """
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    values ^= values >> 31
    return values


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + IMAGES_PER_BLOCK) for start in range(0, count, IMAGES_PER_BLOCK)]


def _starts(sizes: Integers) -> Integers:
    """Lays groups of these sizes end to end, and returns where each begins."""
    return np.asarray(sizes.cumsum() - sizes)


def _spread(sizes: Integers) -> tuple[Integers, Integers]:
    """Lays groups of these sizes end to end. Returns each member's group and its place in it."""
    groups = np.arange(len(sizes)).repeat(sizes)
    return groups, np.arange(len(groups)) - _starts(sizes)[groups]


def _find(table: Integers | Hashes, keys: Integers | Hashes) -> tuple[Integers, NDArray[np.bool_]]:
    """Returns each key's place in a sorted table, and whether it is there."""
    places = table.searchsorted(keys)
    is_there = places < len(table)
    is_there[is_there] = table[places[is_there]] == keys[is_there]
    return places, is_there
