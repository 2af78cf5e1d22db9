"""Adding another data set's training images to a set: `data.also`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from phicap.data import version_1
from phicap.data.across_sets import FLICKR_SETS, content_ids
from phicap.data.captions import CaptionedImage, CaptionSet, in_one_table, problem
from phicap.data.names import coco_number
from phicap.data.settings import DataSettings
from phicap.data.shards.paths import photo_exists


def joined(first: CaptionSet, other: CaptionSet, data: DataSettings) -> CaptionSet:
    """Returns `first` with the training images of `other` that it does not have already.

    The held-out splits stay those of `first`, so that its scores keep their meaning.
    """
    offered = list(map(_without_ids, other.require("train")))
    is_listed = _listed_already(offered, list(map(_without_ids, first.images)), data)
    names = {image.name for image in first.images}
    added = []
    copies = []
    for image, is_copy in zip(offered, is_listed, strict=True):
        if is_copy:
            copies.append(image.name)
        else:
            added.append(replace(image, name=_new_name(image.name, names)))
    problems = [*other.problems, *problem("Photos that are listed already, left out", copies)]
    return replace(
        first,
        splits=in_one_table({**first.splits, "train": [*first.splits["train"], *added]}),
        problems=first.problems + [f"{other.source}: {line}" for line in problems],
        files=first.files + other.files,
        damaged=first.damaged + other.damaged,
        elsewhere=[*first.elsewhere, *other.elsewhere],
    )


def _listed_already(
    offered: Sequence[CaptionedImage], listed: Sequence[CaptionedImage], data: DataSettings
) -> list[bool]:
    """Says of each offered image whether it is the same photo as one of `listed`."""
    images = [*offered, *listed]
    ids = content_ids([image.path for image in images], data)
    if data.version == 1:
        name_ids = [version_1.name_ids(image) for image in images]
    else:
        # A photo whose file is not here, as with `data.features`, has nothing but its name.
        absent = {_bare_name(image, data) for image in images if not photo_exists(image.path)}
        name_ids = [frozenset(absent & {_bare_name(image, data)}) for image in images]
    ids = [by_content | by_name for by_content, by_name in zip(ids, name_ids, strict=True)]
    listed_ids = frozenset[str]().union(*ids[len(offered) :])
    return [not listed_ids.isdisjoint(image_ids) for image_ids in ids[: len(offered)]]


def _bare_name(image: CaptionedImage, data: DataSettings) -> str:
    """Returns the part of an image's name that stays the same from one data set to another."""
    stem = Path(image.name).stem
    if data.name in FLICKR_SETS:
        return stem.partition("_")[0]
    return coco_number(image.name) or stem


def _without_ids(image: CaptionedImage) -> CaptionedImage:
    """Returns the image without its ids, because each data set numbers images in its own way."""
    return replace(image, coco_id=None, imgid=None, listed_id=None)


def _new_name(name: str, taken: set[str]) -> str:
    """Returns `name`, with a prefix if it is taken, and adds the result to `taken`."""
    while name in taken:
        name = f"also/{name}"
    taken.add(name)
    return name
