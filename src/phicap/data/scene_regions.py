"""The boxes and phrases of a generated scene, which follow from its name and seed."""

from collections.abc import Sequence

from phicap.data.regions import Region
from phicap.data.scenes import COUNT_WORDS, RADII, SIDE, Group, sample_scene, scene_random


def scene_objects(seed: int, name: str) -> list[Region]:
    groups = sample_scene(scene_random(seed, name)).groups
    return [region for group in groups for region in _objects(group)]


def scene_regions(seed: int, name: str) -> list[Region]:
    """As in Visual Genome, they describe objects, groups, and how two groups lie."""
    scene = sample_scene(scene_random(seed, name))
    regions = objects = scene_objects(seed, name)
    for group in scene.groups:
        if (count := len(group.centres)) > 1:
            text = f"{COUNT_WORDS[count]} {group.size} {_named(group)}"
            regions = [*regions, _around(_objects(group), text)]
    if scene.relation:
        first, second = map(_named, scene.groups)
        regions = [*regions, _around(objects, f"{first} {scene.relation} {second}")]
    return regions


def _objects(group: Group) -> list[Region]:
    text, r = f"a {group.size} {group.colour} {group.shape}", RADII[group.size]
    return [
        Region(text, ((x - r) / SIDE, (y - r) / SIDE, (x + r) / SIDE, (y + r) / SIDE))
        for x, y in group.centres
    ]


def _named(group: Group) -> str:
    return f"{group.colour} {group.shape}" + "s" * (len(group.centres) > 1)


def _around(regions: Sequence[Region], text: str) -> Region:
    x1, y1, x2, y2 = zip(*(region.box for region in regions), strict=True)
    return Region(text, (min(x1), min(y1), max(x2), max(y2)))
