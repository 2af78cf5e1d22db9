"""This cross-entropy is quicker where the training captions use a small part of the vocabulary.

Shapes: S steps, R drawn steps, E width, V vocabulary, C tokens that the captions use.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional


class FactoredSoftmax(nn.Module):
    """P(token) = P(token | used tokens) P(used tokens), and only the second needs every logit.

    Training computes that on a random `share` of the steps, so the loss and its gradient are the
    whole softmax's on average. Drawing tokens instead would seldom meet the few that matter, such
    as the line break that a language model expects after a sentence.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.used: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long), persistent=False)

    def prepare(self, targets: Iterable[int]) -> None:
        """`targets` are all the tokens that training will ask for."""
        self.used = self.used.new_tensor(sorted(set(targets)))

    def forward(self, output: nn.Linear, hidden_SE: Tensor, targets_S: Tensor) -> Tensor:
        """Returns the sum of the steps' losses, in nats."""
        if not self.training or self.share == 1 or not len(self.used):
            return functional.cross_entropy(output(hidden_SE), targets_S, reduction="sum")
        bias_C = None if output.bias is None else output.bias[self.used]
        logits_SC = functional.linear(hidden_SE, output.weight[self.used], bias_C)
        places_S = torch.searchsorted(self.used, targets_S)
        nats = functional.cross_entropy(logits_SC, places_S, reduction="sum")

        steps = len(hidden_SE)
        drawn_R = torch.randperm(steps, device=hidden_SE.device)[: math.ceil(self.share * steps)]
        logits_RV = output(hidden_SE[drawn_R]).float()
        nats_R: Tensor = logits_RV.logsumexp(1) - logits_RV[:, self.used].logsumexp(1)
        return nats + steps * nats_R.mean()
