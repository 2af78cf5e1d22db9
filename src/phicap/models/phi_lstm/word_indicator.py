"""Search with a phrase indicator that knows which word comes next. It is not in the paper.

The paper's indicator decides between a phrase and a word from the sentence so far. After "a man
on" it expects a phrase, so search can never write "on skis". This one gives the probability that
the next word ends a phrase, once that word is known: high for "bench", and low for "skis".
Shapes: N states, C words asked about for each, U distinct words among those, K width.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.nn.step_decoder import BITS_PER_NAT


def log_odds_of_choices(
    indicator: nn.Linear, query: nn.Linear, embeddings: Tensor, hidden_NK: Tensor, ids_NC: Tensor
) -> Tensor:
    """Returns the log odds (N, C) of `PhiLSTM.log2_probs_of_kinds`, for several words a state."""
    ids_U, places_NC = ids_NC.unique(return_inverse=True)
    matches_NU = query(hidden_NK) @ embeddings[ids_U].T / math.sqrt(hidden_NK.shape[1])
    log_odds_NC: Tensor = indicator(hidden_NK) + matches_NU.gather(1, places_NC)
    return log_odds_NC


def log2_prob_of_kind(log_odds: Tensor, is_phrase: Tensor | bool) -> Tensor:
    """Returns the log₂ probability of a phrase where `is_phrase`, and elsewhere of a bare word."""
    signs = 2 * torch.as_tensor(is_phrase) - 1
    return BITS_PER_NAT * functional.logsigmoid(signs * log_odds.float())
