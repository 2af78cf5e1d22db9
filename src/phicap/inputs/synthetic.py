"""This module makes up features and patches for images of which only the captions are known.

A ridge regression, fitted on the training photos, predicts an image's inputs from its captions'
words. A synthetic image is the photo with the most similar words, moved by the predicted effect of
the words in which the two differ. So it keeps a real photo's detail and noise.
Shapes: M photos, N images without one, V words, D features or channels.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, sparse
from torch import Tensor

from phicap.inputs.batch import Column, ImageTable
from phicap.text.tokens import tokenize

Captions = Sequence[Sequence[str]]
RIDGE = 1.0
NEAREST = 10
"""A base photo is drawn from this many nearest ones, or a few would stand for most images."""
MOST_WORDS = 4096
MOST_PHOTOS = 20_000
ROWS_PER_PASS = 256


def with_synthetic(photos: ImageTable, captions: Captions, text_only: Captions) -> ImageTable:
    """Returns `photos`, which have these `captions`, and then an image for each of `text_only`."""
    sample = np.arange(0, len(photos), 1 + len(photos) // MOST_PHOTOS)
    words_MV, words_NV = _tf_idf([captions[photo] for photo in sample.tolist()], text_only)
    nearest_N = _nearest(words_NV, words_MV)
    bases = np.concatenate([np.arange(len(photos)), sample[nearest_N]])
    unmoved = sparse.csr_array((len(photos), words_MV.shape[1]), dtype=np.float32)
    differences = sparse.vstack([unmoved, words_NV - words_MV[nearest_N]], format="csr")

    def extended(column: Column[Tensor] | None) -> Column[Tensor] | None:
        if column is None:
            return None
        effects_VD = _ridge(words_MV, _means(column, sample))

        def decode(images: NDArray[np.intp]) -> Tensor:
            inputs = column[bases[images].tolist()]
            shifts = torch.from_numpy(differences[images] @ effects_VD)
            # All patches of an image are shifted alike.
            patch_axes = [1] * (inputs.ndim - 2)
            return inputs + shifts.view(len(images), *patch_axes, -1)

        return Column(np.arange(len(bases)), np.arange(len(bases)), decode)

    return ImageTable(features=extended(photos.features), patches=extended(photos.patches))


def _tf_idf(photos: Captions, others: Captions) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Returns unit TF-IDF rows for `photos` and for `others`, over the photos' commonest words."""
    bags = [Counter(tokenize(" ".join(texts))) for texts in (*photos, *others)]
    photo_counts: Counter[str] = Counter()
    for bag in bags[: len(photos)]:
        photo_counts.update(bag.keys())
    common = photo_counts.most_common(MOST_WORDS)
    columns = {word: column for column, (word, _) in enumerate(common)}
    entries = []
    for row, bag in enumerate(bags):
        entries += [(row, columns[word], count) for word, count in bag.items() if word in columns]
    rows, words, counts = np.array(entries).T
    idf_V = np.log((1 + len(photos)) / np.array([count for _, count in common]))
    weights = counts * idf_V[words]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    table = sparse.csr_array((weights, (rows, words)), (len(bags), len(columns)), np.float32)
    return table[: len(photos)], table[len(photos) :]


def _nearest(words_NV: sparse.csr_array, words_MV: sparse.csr_array) -> NDArray[np.intp]:
    rng = np.random.default_rng(0)
    words_VM = words_MV.T.toarray(order="C")
    found = []
    count = min(NEAREST, words_MV.shape[0])
    for start in range(0, words_NV.shape[0], ROWS_PER_PASS):
        cosines = torch.from_numpy(words_NV[start : start + ROWS_PER_PASS] @ words_VM)
        best = cosines.topk(count).indices.numpy()
        found.append(best[np.arange(len(best)), rng.integers(count, size=len(best))])
    return np.concatenate(found)


def _means(column: Column[Tensor], images: NDArray[np.intp]) -> NDArray[np.float32]:
    """Returns each image's features, or else its mean patch, as (M, D)."""
    parts = np.array_split(images, 1 + len(images) // ROWS_PER_PASS)
    blocks = (column[part.tolist()] for part in parts)
    return np.concatenate(
        [block.view(len(block), -1, block.shape[-1]).mean(1).numpy() for block in blocks]
    )


def _ridge(words_MV: sparse.csr_array, inputs_MD: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns each word's effect (V, D). Both sides are centred, as only differences matter."""
    mean_V = words_MV.mean(axis=0)
    gram_VV = (words_MV.T @ words_MV).toarray() - len(inputs_MD) * np.outer(mean_V, mean_V)
    gram_VV[np.diag_indices_from(gram_VV)] += RIDGE
    sums_VD = words_MV.T @ (inputs_MD - inputs_MD.mean(axis=0))
    return np.ascontiguousarray(linalg.solve(gram_VV, sums_VD, assume_a="pos"), np.float32)
