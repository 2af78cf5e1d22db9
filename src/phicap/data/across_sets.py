"""Recognising a photo in two data sets, so that no held-out photo is trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from phicap.data import version_1
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.copies import copy_groups
from phicap.data.identity import identify
from phicap.data.settings import DataSettings

Ids = frozenset[str]
"""A photo's ids. Two photos are the same if they have an id in common."""
FLICKR_SETS = ("flickr8k", "flickr30k")


class HeldOut(NamedTuple):
    """A photo is held out if it shares an id with the validation or the test photos."""

    ids: list[Ids]
    """These are the ids of each photo that was asked about."""
    val: Ids
    test: Ids

    @classmethod
    def among(
        cls, paths: Sequence[Path], stated: Sequence[Ids], captions: CaptionSet, data: DataSettings
    ) -> Self:
        """`stated` has the benchmarks' ids of the photos at `paths`."""
        val, test = captions.splits["val"], captions.splits["test"]
        held_out = [*val, *test]
        all_stated = [*(benchmark_ids(image, data) for image in held_out), *stated]
        all_paths = [*(image.path for image in held_out), *paths]
        both = zip(all_stated, content_ids(all_paths, data), strict=True)
        ids = [of_benchmark | of_content for of_benchmark, of_content in both]
        of_val = frozenset[str]().union(*ids[: len(val)])
        of_test = frozenset[str]().union(*ids[len(val) : len(held_out)])
        return cls(ids[len(held_out) :], of_val, of_test)


def content_ids(paths: Sequence[Path], data: DataSettings) -> list[Ids]:
    """Gives each file an id that its copies share. The ids hold only among these `paths`."""
    if data.version == 1:
        return list(map(version_1.file_ids, paths))
    return [frozenset([f"copy:{group}"]) for group in copy_groups(identify(paths))]


def benchmark_ids(image: CaptionedImage, data: DataSettings) -> Ids:
    """Returns the id that COCO or Flickr gave a benchmark's photo. A user's own photos have none.

    Visual Genome and Flickr30k Entities state these ids, which hold even if a file is missing.
    """
    if data.version == 1:
        return version_1.name_ids(image)
    if data.name in FLICKR_SETS:
        return frozenset([f"flickr:{flickr_id(image.name)}"])
    if data.name == "coco" and image.coco_id is not None:
        return frozenset([f"coco:{image.coco_id}"])
    return frozenset()


def flickr_id(name: str) -> str:
    """Returns the id in a Flickr photo's file name. Flickr8k's names add Flickr's secret to it."""
    return Path(name).stem.partition("_")[0]
