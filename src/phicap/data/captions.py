"""The one type in which every data set reaches the rest of phicap."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from phicap.data.table import CaptionedImage as CaptionedImage
from phicap.data.table import Images, Texts
from phicap.errors import PhicapError, some
from phicap.text.tokens import has_words
from phicap.utils.limits import require_photo_count

SPLITS = ("train", "val", "test")
BY_FILE = "the caption file"
BY_NAME = "a hash of each image's name"
NOT_STANDARD = "The standard split is not among the files, so scores are not comparable with papers"


@dataclass(frozen=True)
class CaptionSet:
    source: Path
    splits: dict[str, Images]
    """Each split's rows of one table. All have captions, unless a whole test split has none."""
    problems: list[str]
    """What was left out, and why."""
    split_by: str = BY_FILE
    comparable: bool = True
    """Whether scores compare with papers'. They do not for a benchmark without the usual split."""
    files: tuple[str, ...] = ()
    """Each caption file, with the columns that were read."""
    first_pairs: tuple[tuple[Path, str], ...] = ()
    """Photos and captions from the top of the file, for the user to check."""
    damaged: tuple[Path, ...] = ()
    """The shards that are left out, because they cannot be read."""
    elsewhere: Sequence[str] = ()
    """The photos and shards that are named, but that no walk of the data set's folders finds."""

    @classmethod
    def checked(
        cls,
        source: Path,
        splits: Mapping[str, Sequence[CaptionedImage]],
        problems: Sequence[str] = (),
    ) -> "CaptionSet":
        """Returns a set without wordless captions and uncaptioned images, and notes both."""
        require_photo_count(sum(map(len, splits.values())), source)
        listed = Counter(image.name for images in splits.values() for image in images)
        if repeated := [name for name, count in listed.items() if count > 1]:
            raise listed_twice(source, repeated)
        kept: dict[str, list[CaptionedImage]] = {split: [] for split in SPLITS}
        wordless = []
        uncaptioned = []
        for split, images in splits.items():
            captions = (caption for image in images for caption in image.captions)
            if split == "test" and not any(map(has_words, captions)):
                kept[split] = [replace(image, captions=()) for image in images]
                continue
            for image in images:
                if not all(map(has_words, image.captions)):
                    wordless.append(image.name)
                    image = replace(image, captions=tuple(filter(has_words, image.captions)))
                if image.captions:
                    kept.setdefault(split, []).append(image)
                else:
                    uncaptioned.append(image.name)
        left_out = [
            *problem("Images with an empty caption, which is left out", wordless),
            *problem("Images without a caption, which are left out", uncaptioned),
        ]
        return cls(source, in_one_table(kept), [*problems, *left_out])

    @property
    def images(self) -> Images:
        parts = list(self.splits.values())
        return parts[0].with_rows(np.concatenate([images.rows for images in parts]))

    def require(self, split: str) -> Images:
        """Returns a split's images, and raises if it has none."""
        if self.splits[split]:
            return self.splits[split]
        message = f"{self.source} has no captioned images in the {split} split."
        if self.split_by.endswith(BY_NAME) and self.images and split != "train":
            message += f" Of its {len(self.images):,}, none fell there: raise data.{split}_share."
        raise PhicapError(message)

    def require_all(self, splits: Sequence[str]) -> Images:
        """Returns the images of several splits, and raises if one of those has none."""
        rows = np.concatenate([self.require(split).rows for split in splits])
        return self.splits[splits[0]].with_rows(rows)

    def captions(self, split: str) -> Texts:
        return self.splits[split].texts

    def without(self, paths: Set[Path]) -> "CaptionSet":
        """Returns the set without the images whose photo is one of `paths`."""
        splits = {split: images.without(paths) for split, images in self.splits.items()}
        return replace(self, splits=splits)

    def limited(self, most: int) -> "CaptionSet":
        """Returns the set with at most `most` images in each split."""
        splits = in_one_table({split: own.at_most(most) for split, own in self.splits.items()})
        note = f"With data.limit, each split is cut to {most:,} images"
        return replace(self, splits=splits, problems=[*self.problems, note])

    def fingerprint(self, split: str) -> str:
        """Returns a digest of a split's names and captions. Moving the files does not change it."""
        return self.splits[split].fingerprint()


def in_one_table(splits: Mapping[str, Sequence[CaptionedImage]]) -> dict[str, Images]:
    whole = Images.of([image for images in splits.values() for image in images])
    parts = {}
    start = 0
    for split, images in splits.items():
        parts[split] = whole[start : start + len(images)]
        start += len(images)
    return parts


def listed_twice(source: Path, names: list[str]) -> PhicapError:
    """Returns the error for images that the splits list more than once."""
    return PhicapError(
        f"{source}: the splits list these images more than once: {some(names)}.\n"
        "Keep each image in one split, once."
    )


def problem(what: str, names: list[str]) -> list[str]:
    """Returns a list of one line that reports `names`, or an empty list if there are none."""
    return [f"{what} ({len(names):,}): {some(names)}"] if names else []
