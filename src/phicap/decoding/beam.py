"""This one beam search serves words, phrases and sentences of phrases.

Shapes: B images, W beam slots, N unfinished hypotheses of all images, C choices, T steps.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from phicap.errors import DivergedError
from phicap.text.vocabulary import END

PruneBy = Literal["mean", "sum"]
IMPOSSIBLE = -torch.inf

State = TypeVar("State")


class Choices(NamedTuple):
    """Lists the ways in which each unfinished hypothesis may go on. Its tensors are (N, C)."""

    ids: Tensor
    """`END` finishes the hypothesis. Other ids mean what the model says they mean."""
    log_probs: Tensor
    """`IMPOSSIBLE` rules a choice out."""
    tokens: Tensor | int = 1
    """This counts the tokens in each choice, since a whole phrase can be one choice."""
    tiers: Tensor | None = None
    """An image takes from a higher tier only if its beam would otherwise run empty."""
    banks: Tensor | None = None
    """Each bank has a beam of its own, and a choice competes only in the one that it leads to."""
    hidden: Tensor | None = None
    """If these states (N, K) are given, each finished hypothesis keeps the row that ended it."""
    weights: Tensor | None = None
    """If these are given, sampling draws by them in place of `log_probs`."""


class Steps(Protocol[State]):
    """Defines a model's side of the search. A state has a row for each unfinished hypothesis."""

    def choices(self, state: State, step: int) -> Choices:
        """Returns the ways to go on. From some step on, it must offer only `END`."""

    def advance(self, state: State, rows: Tensor, ids: Tensor) -> State:
        """Returns the state of each hypothesis in `rows` after its choice in `ids`."""


class Hypothesis(NamedTuple):
    ids: list[int]
    """These are the hypothesis's choices, without the final `END`."""
    log_prob: float
    tokens: int
    hidden: Tensor | None = None

    @property
    def score(self) -> float:
        return self.log_prob / self.tokens


@torch.no_grad()
def beam_search(
    steps: Steps[State], state: State, images: int, width: int, prune_by: PruneBy, banks: int = 1
) -> list[list[Hypothesis]]:
    """Returns each image's hypotheses, best first. `state` starts with a row for each image.

    As in the paper's section IV, finished hypotheses stay in the beam and compete with the
    rest, until all have finished.
    """
    choices = steps.choices(state, 0)
    device = choices.ids.device
    slots_per_image = banks * width
    # Slots are numbered through all images, so there are B·W of them.
    slots = images * slots_per_image
    first_slots = torch.arange(images, device=device) * slots_per_image
    log_probs = torch.full((slots,), IMPOSSIBLE, device=device)
    log_probs[first_slots] = 0
    tokens = torch.zeros_like(log_probs)
    history = torch.zeros(slots, 0, dtype=torch.long, device=device)
    live = first_slots
    hidden_width = 0 if choices.hidden is None else choices.hidden.shape[1]
    hidden = log_probs.new_zeros(slots, hidden_width)

    while True:
        # One table holds all continuations. A finished or empty slot continues as itself, once.
        columns = choices.ids.shape[1]
        shape = (slots, columns)
        next_ids = torch.full(shape, END, device=device)
        next_ids[live] = choices.ids
        next_log_probs = torch.full(shape, IMPOSSIBLE, device=device)
        next_log_probs[:, 0] = log_probs
        next_log_probs[live] = log_probs[live, None] + choices.log_probs
        next_tokens = tokens[:, None].repeat(1, columns)
        next_tokens[live] += choices.tokens
        rank = next_log_probs / next_tokens.clamp(min=1) if prune_by == "mean" else next_log_probs
        ranks_BW, best_BW = _best(rank, live, choices, images, width)

        best = (best_BW + first_slots[:, None] * columns).flatten()
        parents = best // columns
        ids = next_ids.flatten()[best]
        log_probs = next_log_probs.flatten()[best].where(ranks_BW.flatten().isfinite(), IMPOSSIBLE)
        tokens = next_tokens.flatten()[best]
        history = torch.cat([history[parents], ids[:, None]], dim=1)
        if choices.hidden is not None:
            hidden = hidden.index_copy_(0, live, choices.hidden).index_select(0, parents)

        going_on = ((ids != END) & (log_probs > IMPOSSIBLE)).nonzero().squeeze(1)
        if len(going_on) == 0:
            beams = list(_hypotheses(history, log_probs, tokens, hidden, slots_per_image))
            if not all(beams):
                raise DivergedError("The model's probabilities are NaN, so it found no caption.")
            return beams
        state = steps.advance(state, torch.searchsorted(live, parents[going_on]), ids[going_on])
        live = going_on
        choices = steps.choices(state, history.shape[1])


def best_first(beam: list[Hypothesis], length_exponent: float) -> list[Hypothesis]:
    """Sorts a beam by log probability over length to the power `length_exponent`.

    An exponent of 1 sorts by the score, and a higher one favours longer captions.
    """
    return sorted(beam, key=lambda found: -found.log_prob / found.tokens**length_exponent)


def _best(
    rank: Tensor, live: Tensor, choices: Choices, images: int, kept: int
) -> tuple[Tensor, Tensor]:
    """Returns each image's `kept` highest ranks in each bank, and their places in its table."""
    in_banks = [rank]
    if choices.banks is not None:
        count = len(rank) // images // kept
        banks = (torch.arange(len(rank), device=rank.device) // kept % count)[:, None]
        banks = banks.repeat(1, rank.shape[1]).index_copy_(0, live, choices.banks)
        in_banks = [rank.where(banks == bank, IMPOSSIBLE) for bank in range(count)]
    in_banks = [bank_rank.view(images, -1) for bank_rank in in_banks]
    if choices.tiers is not None:
        tiers = torch.zeros_like(rank).index_copy_(0, live, choices.tiers.float()).view(images, -1)
        in_banks = [_of_lowest_tier(bank_rank, tiers) for bank_rank in in_banks]
    ranks, places = zip(*(bank_rank.topk(kept) for bank_rank in in_banks), strict=True)
    return torch.cat(ranks, dim=1), torch.cat(places, dim=1)


def _of_lowest_tier(rank: Tensor, tiers: Tensor) -> Tensor:
    lowest = tiers.masked_fill(rank == IMPOSSIBLE, torch.inf).amin(dim=1, keepdim=True)
    return rank.masked_fill(tiers > lowest, IMPOSSIBLE)


def _hypotheses(
    history: Tensor, log_probs: Tensor, tokens: Tensor, hidden: Tensor, width: int
) -> Iterator[list[Hypothesis]]:
    states = hidden.unbind() if hidden.numel() else [None] * len(hidden)
    slots = list(zip(history.tolist(), log_probs.tolist(), tokens.tolist(), states, strict=True))
    for start in range(0, len(slots), width):
        found = [
            Hypothesis(ids[: ids.index(END)], log_prob, int(count), state)
            for ids, log_prob, count, state in slots[start : start + width]
            if log_prob > IMPOSSIBLE
        ]
        yield sorted(found, key=lambda hypothesis: -hypothesis.score)
