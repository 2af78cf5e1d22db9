"""The order of an epoch's examples. A checkpoint stores only the seed that it comes from."""

from collections.abc import Mapping

import torch
from torch import Tensor

from phicap.training.examples import Examples
from phicap.utils import ranks

EpochSeed = Mapping[str, Tensor]
"""Under "generator", this has the state of the random generator from which the order is drawn."""


def draw_order(examples: Examples) -> tuple[EpochSeed, Tensor]:
    """Returns a new epoch's seed and order. All ranks get those of the first rank's generator."""
    seed = {"generator": ranks.on_first(torch.get_rng_state)}
    if ranks.rank() == 0:
        return seed, examples.random_order(torch.default_generator)
    return seed, order_from(seed, examples)


def order_from(seed: EpochSeed, examples: Examples) -> Tensor:
    if "order" in seed:  # A checkpoint of format version 1 has the order itself.
        return seed["order"]
    return examples.random_order(torch.Generator().set_state(seed["generator"]))
