"""The summarizer reads regions in one of these orders (section 4.4)."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from phicap.data.regions import Region

Order = Literal[
    "salient_first", "adjacent_first", "random", "inverse_salient_first", "inverse_adjacent_first"
]


def in_order(regions: Sequence[Region], order: Order, rng: random.Random) -> list[Region]:
    """Returns the regions in `order`. They must be given with the most salient first."""
    if order == "random":
        return rng.sample(regions, len(regions))
    ordered = _adjacent_first(regions) if order.endswith("adjacent_first") else list(regions)
    return ordered[::-1] if order.startswith("inverse") else ordered


def _adjacent_first(regions: Sequence[Region]) -> list[Region]:
    """Starts at the most salient box, and always goes on to the nearest centre that is left."""
    if not regions:
        return []
    boxes = [region.box for region in regions]
    centres = [((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in boxes]
    path = [0]
    remaining = list(range(1, len(regions)))
    while remaining:
        nearest = min(remaining, key=lambda place: math.dist(centres[place], centres[path[-1]]))
        path.append(nearest)
        remaining.remove(nearest)
    return [regions[place] for place in path]
