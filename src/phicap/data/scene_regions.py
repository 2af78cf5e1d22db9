"""The boxes and phrases of a generated scene, which follow from its name and seed."""

from collections.abc import Sequence

from phicap.data.regions import Region
from phicap.data.scenes import COUNT_WORDS, RADII, SIDE, Group, sample_scene, scene_random


def scene_objects(seed: int, name: str) -> list[Region]:
    """Returns a region for each single shape of a scene."""
    groups = sample_scene(scene_random(seed, name)).groups
    return [region for group in groups for region in _objects(group)]


def scene_regions(seed: int, name: str) -> list[Region]:
    """Returns regions like Visual Genome's: for objects, groups, and how two groups lie."""
    scene = sample_scene(scene_random(seed, name))
    objects = scene_objects(seed, name)
    regions = list(objects)
    for group in scene.groups:
        count = len(group.centres)
        if count > 1:
            text = f"{COUNT_WORDS[count]} {group.size} {_named(group)}"
            regions.append(_around(_objects(group), text))
    if scene.relation:
        first, second = map(_named, scene.groups)
        regions.append(_around(objects, f"{first} {scene.relation} {second}"))
    return regions


def _objects(group: Group) -> list[Region]:
    text = f"a {group.size} {group.colour} {group.shape}"
    radius = RADII[group.size]
    regions = []
    for x, y in group.centres:
        box = ((x - radius) / SIDE, (y - radius) / SIDE, (x + radius) / SIDE, (y + radius) / SIDE)
        regions.append(Region(text, box))
    return regions


def _named(group: Group) -> str:
    """Returns a group's colour and shape, as in "red circles"."""
    plural = "s" if len(group.centres) > 1 else ""
    return f"{group.colour} {group.shape}{plural}"


def _around(regions: Sequence[Region], text: str) -> Region:
    """Returns a region with `text`, and with the smallest box that holds all of `regions`."""
    x1, y1, x2, y2 = zip(*(region.box for region in regions), strict=True)
    return Region(text, (min(x1), min(y1), max(x2), max(y2)))
