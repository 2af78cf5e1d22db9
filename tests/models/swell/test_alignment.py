import math

import pytest
import torch

from phicap.chunking.pair import Pair
from phicap.swell.alignment import Aligner, grown_boxes, phrases_to_align
from phicap.text.vocabulary import Vocabulary
from tests.helpers import batch_of_maps, make_config

WORDS = Vocabulary("a red blue thing".split())


def aligner():
    torch.manual_seed(0)
    return Aligner(make_config("model=swell_shrink", "model.swell.width=8").model.swell, WORDS, 4)


def test_a_noun_phrase_takes_its_verb_along_but_no_preposition():
    pair = Pair((("a", "dog"), ("is",), ("chasing",), ("a", "ball"), ("on",), ("the", "grass")))
    assert phrases_to_align(pair, verbs=True) == ["a dog chasing", "a ball", "the grass"]
    assert phrases_to_align(pair, verbs=False) == ["a dog", "a ball", "the grass"]


def test_the_first_verb_goes_to_the_subject():
    units = "a boy/wearing/a helmet/watches/a dog/running".split("/")
    pair = Pair(tuple(tuple(unit.split()) for unit in units))
    assert phrases_to_align(pair, verbs=True) == ["a boy watches", "a helmet", "a dog running"]


def test_the_loss_sums_each_phrases_probability_over_the_cells():
    model, maps = aligner().eval(), torch.randn(2, 4, 3, 3)
    phrases, bits = [["a red thing", "blue thing"], ["a thing"]], 0
    for its_map, texts in zip(maps, phrases, strict=True):
        cells = model.hidden(its_map.flatten(1).T)
        confidences, words = model.confidence(cells)[:, 0].softmax(0), model.words(cells).softmax(1)
        for text in texts:
            chances = words[:, list(WORDS.encode(text.split()))].prod(dim=1)
            bits -= math.log2((confidences @ chances).item())
    assert model(batch_of_maps(maps), phrases).mean.item() == pytest.approx(bits / 7, rel=1e-5)


def test_a_box_grows_over_what_joins_on_to_its_seed_and_no_further():
    seeds, allowed = torch.zeros(2, 2, 8, 8, dtype=torch.bool)
    seeds[:, 2, 2] = allowed[0, 1:4, 2] = allowed[0, 3, 2:6] = allowed[:, 6:, 6:] = True
    assert (8 * grown_boxes(seeds, allowed)).tolist() == [[2, 1, 6, 4], [2, 2, 3, 3]]


def test_phrases_alone_teach_it_where_things_are_and_how_large():
    model, maps, phrases, boxes = aligner(), 0.05 * torch.randn(64, 4, 8, 8), [], []
    for at, its_map in enumerate(maps):
        (x, y), side = torch.randint(4, [2]).tolist(), 2 + at % 3
        its_map[at % 2, y : y + side, x : x + side] += 3
        phrases.append([["red thing", "blue thing"][at % 2]])
        boxes.append((x / 8, y / 8, (x + side) / 8, (y + side) / 8))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        model(batch_of_maps(maps), phrases).mean.backward()
        optimizer.step()
    assert [region.box for (region,) in model.label(maps, phrases)] == boxes
