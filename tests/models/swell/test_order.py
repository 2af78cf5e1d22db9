import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.data.regions import Region, coverage
from phicap.models.swell_shrink.order import in_order

ROW = [
    Region(name, (x, 0, x + 0.1, 1)) for name, x in zip("abcd", (0.4, 0.9, 0.15, 0.6), strict=True)
]
SPANS = st.lists(st.integers(0, 10), min_size=2, max_size=2, unique=True).map(sorted)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("salient_first", "abcd"),
        ("inverse_salient_first", "dcba"),
        ("adjacent_first", "adbc"),  # By distance to the first box it would be adcb.
        ("inverse_adjacent_first", "cbda"),
    ],
)
def test_the_orders_of_table_3(order, expected):
    assert "".join(region.text for region in in_order(ROW, order, random.Random(0))) == expected
    assert in_order([], order, random.Random(0)) == []


def test_the_random_order_gives_every_permutation():
    rng = random.Random(0)
    orders = {"".join(x.text for x in in_order(ROW, "random", rng)) for _ in range(300)}
    assert len(orders) == 24 and {"".join(sorted(order)) for order in orders} == {"abcd"}


@given(st.lists(st.tuples(SPANS, SPANS), max_size=6))
def test_coverage_is_the_share_of_pixels_painted(boxes):
    painted = np.zeros((10, 10))
    for (x1, x2), (y1, y2) in boxes:
        painted[y1:y2, x1:x2] = 1
    regions = [Region("a", tuple(np.array([x[0], y[0], x[1], y[1]]) / 10)) for x, y in boxes]
    assert coverage(regions) == pytest.approx(painted.mean())
