import numpy as np
import pytest

from phicap.data.regions import Region
from phicap.metrics.dense import average_precision, dense_scores
from tests.helpers import needs_java

DOG, BALL = Region("a brown dog", (0, 0, 0.5, 0.5)), Region("red ball", (0.5, 0.5, 1, 1))


def test_average_precision_takes_the_best_precision_from_each_recall_on():
    hits = np.array([True, False, False, True, True])
    assert average_precision(hits, 4) == pytest.approx((26 * 1 + 50 * 3 / 5) / 101)
    assert average_precision(hits[:0], 4) == 0


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([DOG, BALL], 100),
        ([DOG], 100 * 51 / 101),
        ([DOG, DOG, BALL], 100 * (51 + 50 * 2 / 3) / 101),  # A box is found only once.
        ([x._replace(box=(*x.box[:3], x.box[3] - 0.225)) for x in (DOG, BALL)], 60),  # IoU 0.55
    ],
)
def test_detection_counts_at_each_overlap(found, expected, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    true = [DOG, BALL, DOG._replace(text="a puppy", box=(0, 0, 0.5, 0.499))]
    assert dense_scores([found], [true]) == {"map": None, "detection_map": pytest.approx(expected)}


@needs_java
def test_map_also_needs_the_words():
    scores = dense_scores([[DOG, BALL._replace(text="seven umbrellas")]], [[DOG, BALL]])
    assert scores == pytest.approx({"map": 100 * 51 / 101, "detection_map": 100})
