"""Adding another data set's training images to a set: `data.also`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from phicap.data import version_1
from phicap.data.across_sets import FLICKR_SETS, content_ids
from phicap.data.captions import CaptionedImage, CaptionSet, problem
from phicap.data.names import coco_number
from phicap.data.settings import DataSettings


def joined(first: CaptionSet, other: CaptionSet, data: DataSettings) -> CaptionSet:
    """The held-out splits stay the first's, so that its scores keep their meaning."""
    offered = list(map(_without_ids, other.require("train")))
    is_listed = _listed_already(offered, list(map(_without_ids, first.images)), data)
    names = {image.name for image in first.images}
    added, copies = [], []
    for image, is_copy in zip(offered, is_listed, strict=True):
        if is_copy:
            copies.append(image.name)
        else:
            added.append(replace(image, name=_new_name(image.name, names)))
    problems = [*other.problems, *problem("Photos that are listed already, left out", copies)]
    return replace(
        first,
        splits=first.splits | {"train": first.splits["train"] + added},
        problems=first.problems + [f"{other.source}: {line}" for line in problems],
        files=first.files + other.files,
    )


def _listed_already(
    offered: Sequence[CaptionedImage], listed: Sequence[CaptionedImage], data: DataSettings
) -> list[bool]:
    images = [*offered, *listed]
    ids = content_ids([image.path for image in images], data)
    if data.version == 1:
        ids = [own | version_1.name_ids(image) for own, image in zip(ids, images, strict=True)]
    else:
        # A photo whose file is not here, as with `data.features`, has nothing but its name.
        absent = {_bare_name(x, data) for x in images if not os.path.isfile(x.path)}
        names = (_bare_name(image, data) for image in images)
        ids = [own | (absent & {name}) for own, name in zip(ids, names, strict=True)]
    known = frozenset[str]().union(*ids[len(offered) :])
    return [not known.isdisjoint(own) for own in ids[: len(offered)]]


def _bare_name(image: CaptionedImage, data: DataSettings) -> str:
    stem = Path(image.name).stem
    if data.name in FLICKR_SETS:
        return stem.partition("_")[0]
    return coco_number(image.name) or stem


def _without_ids(image: CaptionedImage) -> CaptionedImage:
    """Each data set numbers its images in its own way."""
    return replace(image, coco_id=None, imgid=None, listed_id=None)


def _new_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"also/{name}"
    taken.add(name)
    return name
