"""Adding another data set's training images to a set: `data.also`."""

from dataclasses import replace

from phicap.data.captions import CaptionedImage, CaptionSet, problem
from phicap.data.photo_ids import photo_ids


def joined(first: CaptionSet, other: CaptionSet) -> CaptionSet:
    """The held-out splits stay the first's, so that its scores keep their meaning."""
    known, names = photo_ids(map(_without_ids, first.images)), {x.name for x in first.images}
    added, copies = [], []
    for image in map(_without_ids, other.require("train")):
        if photo_ids([image]) & known:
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


def _without_ids(image: CaptionedImage) -> CaptionedImage:
    """Each data set numbers its images in its own way."""
    return replace(image, coco_id=None, imgid=None)


def _new_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"also/{name}"
    taken.add(name)
    return name
