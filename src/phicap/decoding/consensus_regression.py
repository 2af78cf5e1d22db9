"""This form of consensus needs no training captions, so a model that uses it can be shared.

A reduced-rank ridge regression predicts, from an image's features, the n-grams that people would
write of it. It keeps only n-grams that several images have, and no image's features.
Shapes: M training images, B images, D features, R rank, G n-grams.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from phicap.decoding.consensus import Neighbours, Reranker

RIDGE = 0.15
"""The ridge penalty is this share of the features' mean variance."""
RANK = 320
MOST_NGRAMS = 20_000
LEAST_IMAGES = 4


class Regression(Reranker):
    def __init__(self, stored: Mapping[str, Tensor]) -> None:
        """Builds the reranker from the tensors that `fit` returns."""
        self._stored = stored
        self._mean = stored["mean"]
        self._std = stored["std"]
        grams = stored["ngrams"].numpy().tobytes().decode().split("\n")
        self._columns = {gram: column for column, gram in enumerate(grams)}
        self._images = int(stored["images"])
        self._images_G = stored["frequencies"].numpy()

    def agreements(self, features_BD: Tensor, texts: Sequence[Sequence[str]]) -> list[np.ndarray]:
        directions_BD = self._directions(features_BD) - self._stored["centre"]
        codes_BR = directions_BD @ self._stored["projection"]
        return [
            self._agreement(candidates, partial(self._expected, code_R))
            for code_R, candidates in zip(codes_BR, texts, strict=True)
        ]

    def _expected(self, code_R: Tensor, columns: np.ndarray) -> np.ndarray:
        levels, steps, bias = (self._stored[key][columns] for key in ("levels", "steps", "bias"))
        return (levels.float() @ code_R * steps + bias).clamp(min=0).numpy()

    @staticmethod
    def fit(known: Neighbours) -> dict[str, Tensor]:
        kept = np.argsort(-known._images_G, kind="stable")[:MOST_NGRAMS]
        kept = kept[: max(1, np.count_nonzero(known._images_G >= LEAST_IMAGES))]
        tf_idf_MG = known._said_MG[:, kept].astype(np.float32)
        centre_D = known._directions_MD.mean(0)
        centred_MD = known._directions_MD - centre_D
        gram_DD = (centred_MD.T @ centred_MD).double()
        gram_DD += RIDGE * len(centred_MD) / len(gram_DD) * torch.eye(len(gram_DD))

        # With whitened features, the best fit of a given rank is a truncated SVD.
        whitening_DD = torch.linalg.cholesky(gram_DD).inverse().T.float()
        weights_GD = torch.from_numpy(tf_idf_MG.T @ centred_MD.numpy()) @ whitening_DD
        basis_DR = torch.linalg.eigh(weights_GD.T @ weights_GD).eigenvectors[:, -RANK:]
        weights_GR = weights_GD @ basis_DR
        steps_G = (weights_GR.abs().amax(1) / 127).clamp(min=1e-30)
        grams = list(known._columns)
        text = "\n".join(grams[column] for column in kept)
        return {
            "mean": known._mean,
            "std": known._std,
            "centre": centre_D,
            "projection": whitening_DD @ basis_DR,
            "levels": (weights_GR / steps_G[:, None]).round().to(torch.int8),
            "steps": steps_G,
            "bias": torch.from_numpy(tf_idf_MG.mean(axis=0)).float(),
            "ngrams": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8),
            "frequencies": torch.from_numpy(known._images_G[kept]).int(),
            "images": torch.tensor(known._images),
        }
