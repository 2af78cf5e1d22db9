"""Sampling draws captions by their probability, in place of searching for the likeliest.

Shapes: B images, N unfinished samples, C choices.
"""

import math
import zlib
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis, State, Steps
from phicap.errors import DivergedError
from phicap.text.vocabulary import END


class Sampling(NamedTuple):
    temperature: float
    top_k: int | None
    top_p: float
    seed: int

    def probabilities(self, choices: Choices) -> Tensor:
        """Returns the probability (N, C) of drawing each choice.

        As in transformers, the temperature is applied first, then top-k, then top-p.
        """
        bits_NC = choices.log_probs if choices.weights is None else choices.weights
        if choices.tiers is not None:
            tiers_NC = choices.tiers.float().masked_fill(bits_NC == IMPOSSIBLE, torch.inf)
            bits_NC = bits_NC.where(tiers_NC == tiers_NC.amin(1, keepdim=True), IMPOSSIBLE)
        ranked_NC, order_NC = bits_NC.sort(descending=True, stable=True)
        ranked_NC[:, self.top_k or ranked_NC.shape[1] :] = IMPOSSIBLE
        shares_NC = (ranked_NC * (math.log(2) / self.temperature)).softmax(1)
        if self.top_p < 1:
            shares_NC = shares_NC * (shares_NC.cumsum(1) - shares_NC < self.top_p)
        shares_NC = shares_NC / shares_NC.sum(1, keepdim=True)
        return torch.zeros_like(shares_NC).scatter_(1, order_NC, shares_NC)


@torch.no_grad()
def sample(
    steps: Steps[State], state: State, hidden_BK: Tensor, samples: int, how: Sampling
) -> list[list[Hypothesis]]:
    """Returns `samples` hypotheses for each image, in the order in which they were drawn.

    An image's draws are seeded by the signs of its first hidden state. So they are its own, and
    depend neither on its batch nor on how many samples follow.
    """
    # Zeros are left out, because a state may be padded with them to the batch's widest.
    signs = (hidden[hidden != 0] > 0 for hidden in hidden_BK.float().cpu().numpy())
    seeds = [(how.seed, zlib.crc32(of_image.tobytes())) for of_image in signs]
    found = [Hypothesis([], 0, 0) for _ in range(len(seeds) * samples)]
    live = list(range(len(found)))
    rows_N = torch.tensor(live, device=hidden_BK.device) // samples
    for step in count():
        choices = steps.choices(state, step)
        sums_NC = how.probabilities(choices).cumsum(1)[rows_N]
        if not sums_NC.isfinite().all():
            raise DivergedError("The model's probabilities are NaN, so it found no caption.")
        draws = np.concatenate(
            [np.random.default_rng([*seed, step]).random(samples) for seed in seeds]
        )
        levels_N1 = (1 - sums_NC.new_tensor(draws[live, None])).clamp(min=1e-9) * sums_NC[:, -1:]
        columns_N = torch.searchsorted(sums_NC, levels_N1)[:, 0]
        ids_N = choices.ids[rows_N, columns_N]
        tokens_NC = choices.tokens + torch.zeros_like(choices.ids)
        drawn_ids = ids_N.tolist()
        log_probs = choices.log_probs[rows_N, columns_N].tolist()
        token_counts = tokens_NC[rows_N, columns_N].tolist()
        drawn = zip(live, drawn_ids, log_probs, token_counts, strict=True)
        for place, choice, log_prob, tokens in drawn:
            before = found[place]
            ids = before.ids if choice == END else [*before.ids, choice]
            found[place] = Hypothesis(ids, before.log_prob + log_prob, before.tokens + tokens)
        live = [place for place, choice in zip(live, drawn_ids, strict=True) if choice != END]
        if not live:
            break
        state = steps.advance(state, rows_N[ids_N != END], ids_N[ids_N != END])
        rows_N = torch.arange(len(live), device=rows_N.device)
    return [found[start : start + samples] for start in range(0, len(found), samples)]
