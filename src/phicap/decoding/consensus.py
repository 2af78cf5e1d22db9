"""This module reranks captions by consensus (Devlin et al., 2015; Mao et al., 2015).

A caption gains by its agreement with what people wrote of the training images that look most like
its own. Agreement is CIDEr with each n-gram matched once at most, which makes it a dot product.
Shapes: M training images, B images, N captions, D features, G n-grams.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from phicap.text.caption import Caption
from phicap.text.tokens import tokenize

ORDERS = 4
NEIGHBOURS = 100
SHARPNESS = 2
"""Two images' captions covary by e^(SHARPNESS × (cosine - 1))."""
NOISE = 1
"""This is added to the covariance of an image's captions with themselves."""


class Reranker(ABC):
    """A subclass predicts, for each image, the mean TF-IDF vector of its references."""

    _mean: Tensor
    _std: Tensor
    _columns: dict[str, int]
    _images: int
    _images_G: np.ndarray
    """This counts how many of the training images have each n-gram."""

    @abstractmethod
    def agreements(self, features_BD: Tensor, texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Returns, for each image, how well each of its texts agrees with the consensus."""

    def rerank(
        self,
        features_BD: Tensor,
        beams: Iterable[Iterable[Caption]],
        weight: float,
        word_penalty: float = 0,
    ) -> Iterator[Iterator[Caption]]:
        """Sorts each beam by score, plus `weight` times agreement, less a penalty per word."""
        candidates = list(map(list, beams))
        texts = []
        for captions in candidates:
            texts.append([caption.text for caption in captions])
        all_agreements = self.agreements(features_BD, texts)
        for captions, agreements in zip(candidates, all_agreements, strict=True):
            scores = np.array(
                [caption.score - word_penalty * len(caption.text.split()) for caption in captions]
            )
            order = np.argsort(-scores - weight * agreements, kind="stable")
            yield iter([captions[place] for place in order])

    def _agreement(
        self, texts: Sequence[str], expected: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Returns each text's CIDEr against the TF-IDF vector that is predicted for its image.

        `expected` gives that vector's entries in the columns that it is asked for.
        """
        text_columns: dict[str, int] = {}
        counts, orders = self._count(texts, text_columns)
        columns = np.array([self._columns.get(gram, -1) for gram in text_columns], int)
        known = columns >= 0
        vectors = self._weighted(counts, orders, np.where(known, self._images_G[columns], 1))
        found: np.ndarray = 10 / ORDERS * (vectors @ (expected(columns.clip(0)) * known))
        return found

    def _directions(self, features: Tensor) -> Tensor:
        standardised = (features.float() - self._mean) / self._std
        return functional.normalize(standardised.nan_to_num(0, 0, 0))

    def _weighted(
        self, counts_NG: sparse.csr_array, orders_G: np.ndarray, images_G: np.ndarray
    ) -> sparse.csr_array:
        """Returns TF-IDF vectors, normalised in each order. A repeat adds only to the norm."""
        entries = counts_NG.tocoo()
        rows, columns = entries.row, entries.col
        values = np.log(self._images / images_G[columns])
        groups = rows * ORDERS + orders_G[columns]
        norms = np.sqrt(np.bincount(groups, (entries.data * values) ** 2))[groups]
        return sparse.csr_array((values / norms.clip(1e-9), (rows, columns)), counts_NG.shape)

    @staticmethod
    def _count(
        texts: Iterable[str], columns: dict[str, int]
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Returns the texts' n-gram counts, and each n-gram's order, counted from 0.

        An n-gram that `columns` lacks is added to it.
        """
        entries = []
        ends = [0]
        for words in map(tokenize, texts):
            for size in range(1, ORDERS + 1):
                starts = range(len(words) - size + 1)
                grams = (" ".join(words[start : start + size]) for start in starts)
                entries += [columns.setdefault(gram, len(columns)) for gram in grams]
            ends.append(len(entries))
        shape = (len(ends) - 1, len(columns))
        counts = sparse.csr_array((np.ones(len(entries)), entries, ends), shape)
        counts.sum_duplicates()
        return counts, np.array([gram.count(" ") for gram in columns], int)


class Highest(Reranker):
    """Gives each text the highest agreement that any of several rerankers gives it."""

    def __init__(self, rerankers: Sequence[Reranker]) -> None:
        self._rerankers = rerankers

    def agreements(self, features_BD: Tensor, texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
        of_each = [reranker.agreements(features_BD, texts) for reranker in self._rerankers]
        return [np.max(of_image, axis=0) for of_image in zip(*of_each, strict=True)]


class Neighbours(Reranker):
    def __init__(self, features_MD: Tensor, captions: Sequence[Sequence[str]]) -> None:
        self._std, self._mean = torch.std_mean(features_MD.float(), dim=0, correction=0)
        self._directions_MD = self._directions(features_MD)
        self._columns = {}
        self._images = len(features_MD)
        counts_NG, orders_G = self._count(chain.from_iterable(captions), self._columns)
        sizes_M = np.array([len(texts) for texts in captions])
        owners_N = np.arange(len(sizes_M)).repeat(sizes_M)
        mean_MN = sparse.csr_array((1 / sizes_M[owners_N], (owners_N, np.arange(len(owners_N)))))
        self._images_G = ((mean_MN @ counts_NG) > 0).sum(axis=0)
        self._said_MG = mean_MN @ self._weighted(counts_NG, orders_G, self._images_G)

    def agreements(self, features_BD: Tensor, texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
        cosines_BM = self._directions(features_BD) @ self._directions_MD.T
        nearest = zip(*cosines_BM.topk(min(NEIGHBOURS, cosines_BM.shape[1])), texts, strict=True)
        return [
            self.agreement(candidates, images.numpy(), self._shares(cosines, images))
            for cosines, images, candidates in nearest
        ]

    def _shares(self, cosines: Tensor, images: Tensor) -> np.ndarray:
        """Returns the neighbours' weights by ordinary kriging, where many alike count as few."""
        directions = self._directions_MD[images].double()
        among = (SHARPNESS * (directions @ directions.T - 1)).exp() + NOISE * torch.eye(len(images))
        to_query = (SHARPNESS * (cosines.double() - 1)).exp()
        sides = torch.stack([to_query, torch.ones_like(to_query)], dim=1)
        shares, rest = torch.linalg.solve(among, sides).T
        summing_to_one: np.ndarray = (shares + rest * (1 - shares.sum()) / rest.sum()).numpy()
        return summing_to_one

    def agreement(self, texts: Sequence[str], images: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Returns each text's mean CIDEr against these training images, weighted by `shares`."""
        return self._agreement(texts, lambda columns: shares @ self._said_MG[images][:, columns])
