from itertools import combinations

import pytest
import torch
from torchvision.ops import box_iou

from phicap.data.regions import Region
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.text.vocabulary import Vocabulary
from tests.helpers import batch_of_maps, make_config, needs_cuda

SHAPE = (4, 8, 8)


def captioner(*overrides):
    swell = [f"model.swell.{x}" for x in ("width=24", "proposals=30", "dropout=0", *overrides)]
    settings = make_config("model=swell_shrink", *swell).model.swell
    torch.manual_seed(0)
    return DenseCaptioner(settings, Vocabulary("red blue thing".split()), SHAPE)


def blobs(count):
    maps, regions = 0.05 * torch.randn(count, *SHAPE), []
    for at, its_map in enumerate(maps):
        (x, y), (width, height) = torch.randint(4, [2]).tolist(), torch.randint(2, 5, [2]).tolist()
        its_map[at % 2, y : y + height, x : x + width] += 3
        box = (x / 8, y / 8, (x + width) / 8, (y + height) / 8)
        regions.append([Region(["red thing", "blue thing"][at % 2], box)])
    return maps, regions


def overlap(first, second):
    return box_iou(torch.tensor([first.box]), torch.tensor([second.box])).item()


def test_it_learns_to_box_and_name_things_in_new_images():
    model = captioner("feature_dropout=0", "beam=1").train()
    optimizer = torch.optim.Adam(model.parameters(), 0.002)
    # The rate falls, so that the result does not hang on the last step's rounding.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 160)
    for _ in range(160):
        optimizer.zero_grad()
        maps, regions = blobs(8)
        model(batch_of_maps(maps), regions).mean.backward()
        optimizer.step()
        schedule.step()
    assert all(weights.grad.any() for weights in model.parameters())
    maps, true = blobs(20)
    pairs = [(found[0], its[0]) for found, its in zip(model.swell(maps), true, strict=True)]
    assert sum(x.text == y.text and overlap(x, y) >= 0.5 for x, y in pairs) >= 17


@pytest.mark.parametrize("distinct", [True, False])
def test_regions_are_ranked_suppressed_inside_the_image_and_the_same_in_any_batch(distinct):
    model = captioner("min_confidence=0", "beam=3", "max_overlap=0.4", f"distinct={distinct}")
    maps = blobs(3)[0]
    for at, regions in enumerate(model.swell(maps)):
        assert [x.text for x in model.swell(maps[at : at + 1])[0]] == [x.text for x in regions]
        assert all(0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1 for _, (x1, y1, x2, y2), *_ in regions)
        pairs = list(combinations(regions, 2))
        assert all(x.confidence >= y.confidence and overlap(x, y) <= 0.4 for x, y in pairs)
        assert pairs and distinct != any(x.text == y.text and overlap(x, y) for x, y in pairs)


def test_an_image_may_have_no_region():
    assert captioner("min_confidence=0.999").swell(blobs(2)[0]) == [[], []]


@needs_cuda
def test_it_trains_and_swells_on_cuda():
    model, (maps, regions) = captioner("min_confidence=0").cuda(), blobs(2)
    assert model(batch_of_maps(maps).to("cuda"), regions).mean.isfinite() and all(model.swell(maps))
