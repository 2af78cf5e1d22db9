import pytest
import torch

from phicap.decoding.beam import IMPOSSIBLE, Choices, beam_search
from phicap.text.vocabulary import END


class Table:
    """A model written out: for each prefix, its choices as (id, log probability, tier)."""

    def __init__(self, table):
        self.table = table

    def choices(self, prefixes, step):
        padding = [(END, IMPOSSIBLE, 0)] * 3
        rows = [(self.table.get(prefix, [(END, 0.0, 0)]) + padding)[:3] for prefix in prefixes]
        ids, log_probs, tiers = torch.tensor(rows).unbind(2)
        return Choices(ids.long(), log_probs, tiers=tiers)

    def advance(self, prefixes, rows, ids):
        return [(*prefixes[row], i) for row, i in zip(rows.tolist(), ids.tolist(), strict=True)]


def search(table, width, prune_by="mean", starts=((),)):
    beams = beam_search(Table(table), list(starts), len(starts), width, prune_by)
    return [[hypothesis.ids for hypothesis in beam] for beam in beams]


def test_a_wider_beam_gets_past_a_tempting_first_word():
    table = {(): [(2, -1.0, 0), (3, -2.0, 0)], (2,): [(END, -9.0, 0)]}
    assert search(table, 1) == [[[2]]]
    assert search(table, 2) == search(table, 5) == [[[3], [2]]]


@pytest.mark.parametrize(
    ("prune_by", "expected"), [("mean", [[2, 3], [2, 3, 4]]), ("sum", [[2, 3], [2]])]
)
def test_finished_hypotheses_compete_by_the_mean_or_the_sum(prune_by, expected):
    table = {
        (): [(2, -1.0, 0)],
        (2,): [(END, -1.0, 0), (3, -0.1, 0)],
        (2, 3): [(END, -0.1, 0), (4, -1.2, 0)],
    }
    assert search(table, 2, prune_by) == [expected]


def test_each_image_takes_a_higher_tier_only_when_it_has_no_other_choice():
    table = {("x",): [(2, -9.0, 0), (3, -1.0, 1)], ("y",): [(4, -9.0, 1), (5, -1.0, 2)]}
    assert search(table, 3, starts=[("x",), ("y",)]) == [[[2]], [[4]]]


def test_each_bank_keeps_a_beam_of_its_own():
    class Banked(Table):
        def choices(self, prefixes, step):
            found = super().choices(prefixes, step)
            had = torch.tensor([[3 in prefix] for prefix in prefixes])
            return found._replace(banks=(had | (found.ids == 3)).long())

    table = {(): [(2, -1.0, 0), (4, -2.0, 0), (3, -9.0, 1)], (2,): [(END, -1.0, 0), (3, -5.0, 1)]}
    (beam,) = beam_search(Banked(table), [()], 1, 1, "sum", banks=2)
    assert [hypothesis.ids for hypothesis in beam] == [[2], [3]]
