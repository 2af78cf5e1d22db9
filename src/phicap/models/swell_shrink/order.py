"""The orders in which the summarizer reads regions (section 4.4)."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from phicap.data.regions import Region

Order = Literal[
    "salient_first", "adjacent_first", "random", "inverse_salient_first", "inverse_adjacent_first"
]


def in_order(regions: Sequence[Region], order: Order, rng: random.Random) -> list[Region]:
    """`regions` come with the most confident first."""
    if order == "random":
        return rng.sample(regions, len(regions))
    ordered = _adjacent_first(regions) if order.endswith("adjacent_first") else list(regions)
    return ordered[::-1] if order.startswith("inverse") else ordered


def _adjacent_first(regions: Sequence[Region]) -> list[Region]:
    """From the most confident box, on to the one whose centre is nearest the last taken."""
    centres = [((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in (x.box for x in regions)]
    path, left = [0][: len(regions)], list(range(1, len(regions)))
    while left:
        path.append(min(left, key=lambda at: math.dist(centres[at], centres[path[-1]])))
        left.remove(path[-1])
    return [regions[at] for at in path]
