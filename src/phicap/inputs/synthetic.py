"""Synthetic features and patches, for images of which only the captions are known.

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
"""The photo is drawn from so many, or a few would stand for most images."""
MOST_WORDS, MOST_PHOTOS, ROWS_PER_PASS = 4096, 20_000, 256


def with_synthetic(photos: ImageTable, captions: Captions, text_only: Captions) -> ImageTable:
    """`photos`, which have these `captions`, and then an image for each of `text_only`."""
    sample = np.arange(0, len(photos), 1 + len(photos) // MOST_PHOTOS)
    words_MV, words_NV = _tf_idf([captions[at] for at in sample.tolist()], text_only)
    nearest_N = _nearest(words_NV, words_MV)
    bases = np.concatenate([np.arange(len(photos)), sample[nearest_N]])
    unmoved = sparse.csr_array((len(photos), words_MV.shape[1]), dtype=np.float32)
    differences = sparse.vstack([unmoved, words_NV - words_MV[nearest_N]], format="csr")

    def extended(column: Column[Tensor] | None) -> Column[Tensor] | None:
        if column is None:
            return None
        effects_VD = _ridge(words_MV, _means(column, sample))

        def decode(images: NDArray[np.intp]) -> Tensor:
            inputs, shifts = column[bases[images].tolist()], differences[images] @ effects_VD
            return inputs + torch.from_numpy(shifts).view(len(images), *[1] * (inputs.ndim - 2), -1)

        return Column(np.arange(len(bases)), np.arange(len(bases)), decode)

    return ImageTable(features=extended(photos.features), patches=extended(photos.patches))


def _tf_idf(photos: Captions, others: Captions) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Unit rows, over the photos' commonest words."""
    bags = [Counter(tokenize(" ".join(texts))) for texts in (*photos, *others)]
    common = Counter(word for bag in bags[: len(photos)] for word in bag).most_common(MOST_WORDS)
    columns = {word: at for at, (word, _) in enumerate(common)}
    entries = [(at, columns[x], bag[x]) for at, bag in enumerate(bags) for x in bag if x in columns]
    rows, words, counts = np.array(entries).T
    weights = counts * np.log((1 + len(photos)) / np.array([n for _, n in common]))[words]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    table = sparse.csr_array((weights, (rows, words)), (len(bags), len(columns)), np.float32)
    return table[: len(photos)], table[len(photos) :]


def _nearest(words_NV: sparse.csr_array, words_MV: sparse.csr_array) -> NDArray[np.intp]:
    rng, words_VM, found = np.random.default_rng(0), words_MV.T.toarray(order="C"), []
    count = min(NEAREST, words_MV.shape[0])
    for start in range(0, words_NV.shape[0], ROWS_PER_PASS):
        cosines = torch.from_numpy(words_NV[start : start + ROWS_PER_PASS] @ words_VM)
        best = cosines.topk(count).indices.numpy()
        found.append(best[np.arange(len(best)), rng.integers(count, size=len(best))])
    return np.concatenate(found)


def _means(column: Column[Tensor], images: NDArray[np.intp]) -> NDArray[np.float32]:
    """(M, D): each image's features, or its mean patch."""
    parts = np.array_split(images, 1 + len(images) // ROWS_PER_PASS)
    blocks = (column[part.tolist()] for part in parts)
    return np.concatenate([x.view(len(x), -1, x.shape[-1]).mean(1).numpy() for x in blocks])


def _ridge(words_MV: sparse.csr_array, inputs_MD: NDArray[np.float32]) -> NDArray[np.float32]:
    """(V, D). Both sides are centred, since only differences are predicted."""
    mean_V = words_MV.mean(axis=0)
    gram_VV = (words_MV.T @ words_MV).toarray() - len(inputs_MD) * np.outer(mean_V, mean_V)
    gram_VV[np.diag_indices_from(gram_VV)] += RIDGE
    sums_VD = words_MV.T @ (inputs_MD - inputs_MD.mean(axis=0))
    return np.ascontiguousarray(linalg.solve(gram_VV, sums_VD, assume_a="pos"), np.float32)
