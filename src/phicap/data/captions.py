"""The one type in which every data set reaches the rest of phicap."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phicap.errors import PhicapError, some
from phicap.text.tokens import has_words
from phicap.utils.files import cache_key

SPLITS = ("train", "val", "test")
BY_FILE = "the caption file"
BY_NAME = "a hash of each image's name"
NOT_STANDARD = "The standard split is not among the files, so scores are not comparable with papers"


@dataclass(frozen=True, slots=True)
class CaptionedImage:
    name: str
    """The file name, with its folders where two images share one. It is unique in a set."""
    path: Path
    captions: tuple[str, ...]
    """The captions as they were written, because parsers and scorers do their own tokenizing."""
    coco_id: int | str | None = None
    imgid: int | None = None
    """The image's column in Karpathy's `vgg_feats.mat`."""
    listed_id: str | None = None
    """The id that a table gives beside the file name. A results file may go by it."""

    @property
    def image_id(self) -> int | str:
        return self.name if self.coco_id is None else self.coco_id


@dataclass(frozen=True)
class CaptionSet:
    source: Path
    splits: dict[str, list[CaptionedImage]]
    """Each split's images. All have captions, except in a test split in which none has."""
    problems: list[str]
    """What was left out, and why."""
    split_by: str = BY_FILE
    comparable: bool = True
    """Whether scores compare with papers'. They do not for a benchmark without the usual split."""
    files: tuple[str, ...] = ()
    """Each caption file, with the columns that were read."""
    first_pairs: tuple[tuple[Path, str], ...] = ()
    """Photos and captions from the top of the file, for the user to check."""

    @classmethod
    def checked(
        cls,
        source: Path,
        splits: Mapping[str, Sequence[CaptionedImage]],
        problems: Sequence[str] = (),
    ) -> "CaptionSet":
        """Returns a set without wordless captions and uncaptioned images, and notes both."""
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
        return cls(source, kept, [*problems, *left_out])

    @property
    def images(self) -> list[CaptionedImage]:
        return [image for images in self.splits.values() for image in images]

    def require(self, split: str) -> list[CaptionedImage]:
        """Returns a split's images, and raises if it has none."""
        if self.splits[split]:
            return self.splits[split]
        message = f"{self.source} has no captioned images in the {split} split."
        if self.split_by.endswith(BY_NAME) and self.images and split != "train":
            message += f" Of its {len(self.images):,}, none fell there: raise data.{split}_share."
        raise PhicapError(message)

    def captions(self, split: str) -> list[str]:
        return [caption for image in self.splits[split] for caption in image.captions]

    def keeping(self, keep: Callable[[CaptionedImage], bool]) -> "CaptionSet":
        """Returns the set with only the images that pass `keep`."""
        splits = {split: list(filter(keep, images)) for split, images in self.splits.items()}
        return replace(self, splits=splits)

    def limited(self, most: int) -> "CaptionSet":
        """Returns the set with at most `most` images in each split.

        They are spread over the split, because a file is often sorted by subject.
        """
        splits = {}
        for split, images in self.splits.items():
            step = max(1, len(images) // most)
            splits[split] = images[::step][:most]
        note = f"With data.limit, each split is cut to {most:,} images"
        return replace(self, splits=splits, problems=[*self.problems, note])

    def fingerprint(self, split: str) -> str:
        """Returns a digest of a split's names and captions. Moving the files does not change it."""
        return cache_key([(image.name, image.captions) for image in self.splits[split]])


def listed_twice(source: Path, names: list[str]) -> PhicapError:
    """Returns the error for images that the splits list more than once."""
    return PhicapError(
        f"{source}: the splits list these images more than once: {some(names)}.\n"
        "Keep each image in one split, once."
    )


def problem(what: str, names: list[str]) -> list[str]:
    """Returns a list of one line that reports `names`, or an empty list if there are none."""
    return [f"{what} ({len(names):,}): {some(names)}"] if names else []
