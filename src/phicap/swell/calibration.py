"""Turns a regression's raw shares into ones that can be believed.

Ridge regression gives every photo a little of the common terms, such as "dog", and too little of
the rare ones. A logistic regression corrects that, from the raw share and the term's usual share.
Shapes: B photos, T terms, N entries, F inputs of the logistic regression.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

FAINT = 0.005  # A raw share below this says nothing, and counts as 0.
RAREST = 2e-4
NEWTON_STEPS = 10
PRIOR = 1.0  # With few photos, this keeps the correction small.


class Calibration(NamedTuple):
    usual_T: Tensor
    """This is each term's mean share over the training photos."""
    weights_F: Tensor

    @classmethod
    def fit(cls, raw_BT: Tensor, true_BT: Tensor, usual_T: Tensor) -> Self:
        """`raw_BT` must come from a regression that had not seen these photos' captions."""
        is_evident_BT, logits_N, inputs_NF = _entries(raw_BT.double(), usual_T.double())
        true_N = true_BT[is_evident_BT].double()
        weights_F = inputs_NF.new_zeros(inputs_NF.shape[1])
        for _ in range(NEWTON_STEPS):
            shares_N = (logits_N + inputs_NF @ weights_F).sigmoid()
            gradient_F = inputs_NF.T @ (shares_N - true_N) + PRIOR * weights_F
            hessian_FF = (inputs_NF.T * (shares_N * (1 - shares_N))) @ inputs_NF
            hessian_FF += PRIOR * torch.eye(len(weights_F))
            step_F = torch.linalg.solve(hessian_FF, gradient_F)
            weights_F -= step_F / step_F.norm().clamp(min=1)  # A long step could overshoot.
        return cls(usual_T, weights_F.float())

    def __call__(self, raw_BT: Tensor) -> Tensor:
        is_evident_BT, logits_N, inputs_NF = _entries(raw_BT, self.usual_T)
        shares_N = (logits_N + inputs_NF @ self.weights_F).sigmoid()
        return torch.zeros_like(raw_BT).masked_scatter(is_evident_BT, shares_N)


def _entries(raw_BT: Tensor, usual_T: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns which shares are not faint, their logits, and the inputs that correct those."""
    is_evident_BT = raw_BT > FAINT
    raw_N = raw_BT[is_evident_BT].clamp(max=0.95)
    usual_N = usual_T.expand_as(raw_BT)[is_evident_BT]
    # These are scaled to lie around 0, with a deviation near 1.
    log_raw_N = raw_N.log() / 2 + 2
    log_usual_N = (usual_N + RAREST).log() / 2 + 3
    ones_N = torch.ones_like(raw_N)
    inputs = [ones_N, raw_N, log_raw_N, log_usual_N, log_raw_N * log_usual_N]
    return is_evident_BT, raw_N.logit(), torch.stack(inputs, dim=1)
