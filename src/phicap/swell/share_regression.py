"""A kernel ridge regression from a photo's features to the share of its captions with each term.

The kernel compares a photo with a fixed number of landmark photos (the Nyström method), so time
grows only in step with the data. The shares are predicted through a code of a few hundred numbers,
in which terms that occur together, such as "wave" and "surfer", lend each other evidence.
Shapes: M training photos, B photos, D features, L landmarks, T terms, R the code's width.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from phicap.inputs.batch import Column
from phicap.inputs.statistics import feature_statistics
from phicap.utils.progress import in_batches
from phicap.utils.random_state import own_random_state
from phicap.utils.views import evenly

SHARPNESS = 2.0  # The kernel is e^(SHARPNESS × (cosine - 1)).
JITTER = 1e-3  # It keeps the landmarks' kernel invertible, even if two of them are one photo.
CODE_WIDTH = 512
FAINT = 0.02  # A predicted share below this is mostly noise.
MOST_ROWS_FOR_CODE = 100_000
PHOTOS_PER_BATCH = 512


class ShareRegression(NamedTuple):
    mean_D: Tensor
    landmarks_LD: Tensor
    weights_LR: Tensor
    decoding_RT: Tensor

    def shares(self, features_BD: Tensor) -> Tensor:
        return self.decode(self.kernel(features_BD) @ self.weights_LR)

    def kernel(self, features_BD: Tensor) -> Tensor:
        directions_BD = functional.normalize(features_BD - self.mean_D)
        return _kernel(directions_BD, self.landmarks_LD)

    def decode(self, codes_BR: Tensor) -> Tensor:
        return codes_BR @ self.decoding_RT


def summed_shares(
    regressions: Sequence[ShareRegression], terms: int, features_BD: Tensor
) -> Tensor:
    """Adds up the shares (B, T) of a first regression and of those that fine-tuned it."""
    total_BT = torch.zeros(len(features_BD), terms)
    for regression in regressions:
        shares_BT = regression.shares(features_BD)
        total_BT[:, : shares_BT.shape[1]] += shares_BT  # The terms that were added later come last.
    return total_BT


class RegressionFit:
    """Fits a regression, and also tells what it would predict of a photo that it had not seen."""

    def __init__(
        self,
        features: Column[Tensor],
        shares_MT: sparse.csr_array,
        text_shares_NT: sparse.csr_array,
        landmarks: int,
        ridge: float,
        earlier: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        """`text_shares_NT` are of captions without photos, which only shape the code.

        In fine-tuning, `earlier` gives shares from features, and this learns what to add to them.
        """
        self.features = features
        self.shares_MT = shares_MT
        self.earlier = earlier
        to_encode = [shares_MT, text_shares_NT]
        if earlier:  # The code must also be able to take back what the earlier regression says.
            said_BT = earlier(features[evenly(len(features), PHOTOS_PER_BATCH)])
            to_encode.append(sparse.csr_array(functional.threshold(said_BT, FAINT, 0).numpy()))
        self.encoding_TR, decoding_RT = _code(sparse.vstack(to_encode, "csr"))

        mean_D, _ = feature_statistics(features)
        chosen = evenly(len(features), landmarks)
        landmarks_LD = functional.normalize(features[chosen] - mean_D)
        self.regression = ShareRegression(mean_D, landmarks_LD, torch.empty(0), decoding_RT)
        identity_LL = torch.eye(len(chosen))
        among_LL = _kernel(landmarks_LD, landmarks_LD) + JITTER * identity_LL
        self.whitening_LL = torch.linalg.cholesky(among_LL)

        gram_LL = ridge * identity_LL
        sums_LR = torch.zeros(len(chosen), len(decoding_RT))
        for _, inputs_LB, codes_BR in self._batches(range(len(features)), "fitting the swell"):
            gram_LL.addmm_(inputs_LB, inputs_LB.T)
            sums_LR.addmm_(inputs_LB, codes_BR)
        self.gram_root_LL = torch.linalg.cholesky(gram_LL)
        self.solution_LR = torch.cholesky_solve(sums_LR, self.gram_root_LL)
        weights_LR = torch.linalg.solve_triangular(
            self.whitening_LL.T, self.solution_LR, upper=True
        )
        self.regression = self.regression._replace(weights_LR=weights_LR)

    def left_out(self, photos: Sequence[int]) -> Iterator[Tensor]:
        """Yields these training photos' shares (B, T), each as if its captions had been left out.

        For ridge regression, that has an exact formula, from the photo's leverage h:
        (prediction - h × target) / (1 - h).
        """
        for features_BD, inputs_LB, codes_BR in self._batches(photos, "swelling"):
            scaled_LB = torch.linalg.solve_triangular(self.gram_root_LL, inputs_LB, upper=False)
            h_B1 = scaled_LB.square().sum(0)[:, None]
            left_out_BR = (inputs_LB.T @ self.solution_LR - h_B1 * codes_BR) / (1 - h_B1)
            shares_BT = self.regression.decode(left_out_BR)
            yield shares_BT + self.earlier(features_BD) if self.earlier else shares_BT

    def _batches(
        self, photos: Sequence[int], label: str
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yields features, their whitened kernel with the landmarks, and the codes to predict."""
        for rows in in_batches(photos, PHOTOS_PER_BATCH, label, "photos"):
            features_BD = self.features[rows]
            kernel_LB = self.regression.kernel(features_BD).T
            inputs_LB = torch.linalg.solve_triangular(self.whitening_LL, kernel_LB, upper=False)
            shares_BT = torch.from_numpy(self.shares_MT[list(rows)].toarray())
            if self.earlier:
                shares_BT -= self.earlier(features_BD)
            yield features_BD, inputs_LB, shares_BT @ self.encoding_TR


def _kernel(directions_BD: Tensor, landmarks_LD: Tensor) -> Tensor:
    return (directions_BD @ landmarks_LD.T).sub_(1).mul_(SHARPNESS).exp_()


def _code(shares_MT: sparse.csr_array) -> tuple[Tensor, Tensor]:
    """Returns the matrices into the code and out of it, by a truncated SVD of the shares.

    Rare terms weigh more, as in CIDEr, or the code would spend itself on "a man".
    """
    sample_MT = shares_MT[evenly(shares_MT.shape[0], MOST_ROWS_FOR_CODE)]
    images_T = (sample_MT > 0).sum(axis=0)
    rarity_T = np.log(1 + 1 / (images_T / sample_MT.shape[0] + 1e-3)).astype(np.float32)
    entries = (sample_MT * rarity_T).tocoo()
    places = torch.from_numpy(np.stack([entries.row, entries.col]))
    weighted_MT = torch.sparse_coo_tensor(
        places, entries.data, entries.shape, check_invariants=True
    ).coalesce()
    width = min(CODE_WIDTH, *entries.shape)
    with own_random_state():
        torch.default_generator.manual_seed(0)
        spare = min(math.ceil(1.25 * width), *entries.shape)  # It makes the SVD more exact.
        basis_TR = torch.svd_lowrank(weighted_MT, spare, niter=2)[2][:, :width]
    rarity_T1 = torch.from_numpy(rarity_T)[:, None]
    return basis_TR * rarity_T1, (basis_TR / rarity_T1).T
