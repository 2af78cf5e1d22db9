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
    """As written: parsers and scorers do their own tokenizing."""
    coco_id: int | str | None = None
    imgid: int | None = None
    """Its column in Karpathy's `vgg_feats.mat`."""
    listed_id: str | None = None
    """The id that a table gives beside the file name. A results file may go by it."""

    @property
    def image_id(self) -> int | str:
        return self.name if self.coco_id is None else self.coco_id


@dataclass(frozen=True)
class CaptionSet:
    source: Path
    splits: dict[str, list[CaptionedImage]]
    """Every image has a caption, unless it is in a test split in which none has."""
    problems: list[str]
    """What was left out, and why."""
    split_by: str = BY_FILE
    comparable: bool = True
    """False for a benchmark without the split that papers use."""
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
        """Leaves out captions without words and images without captions, and says so."""
        listed = Counter(image.name for images in splits.values() for image in images)
        if repeated := [name for name, count in listed.items() if count > 1]:
            raise listed_twice(source, repeated)
        kept: dict[str, list[CaptionedImage]] = {split: [] for split in SPLITS}
        wordless, uncaptioned = [], []
        for split, images in splits.items():
            if split == "test" and not any(has_words(x) for y in images for x in y.captions):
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
        found = [
            *problem("Images with an empty caption, which is left out", wordless),
            *problem("Images without a caption, which are left out", uncaptioned),
        ]
        return cls(source, kept, [*problems, *found])

    @property
    def images(self) -> list[CaptionedImage]:
        return [image for images in self.splits.values() for image in images]

    def require(self, split: str) -> list[CaptionedImage]:
        if self.splits[split]:
            return self.splits[split]
        message = f"{self.source} has no captioned images in the {split} split."
        if self.split_by.endswith(BY_NAME) and self.images and split != "train":
            message += f" Of its {len(self.images):,}, none fell there: raise data.{split}_share."
        raise PhicapError(message)

    def captions(self, split: str) -> list[str]:
        return [caption for image in self.splits[split] for caption in image.captions]

    def keeping(self, keep: Callable[[CaptionedImage], bool]) -> "CaptionSet":
        return replace(self, splits={x: list(filter(keep, y)) for x, y in self.splits.items()})

    def limited(self, most: int) -> "CaptionSet":
        """Spread over each split, since a file is often sorted by subject."""
        splits = {x: y[:: max(1, len(y) // most)][:most] for x, y in self.splits.items()}
        note = f"With data.limit, each split is cut to {most:,} images"
        return replace(self, splits=splits, problems=[*self.problems, note])

    def fingerprint(self, split: str) -> str:
        """It changes with the split's names and captions, but not with where the files lie."""
        return cache_key([(image.name, image.captions) for image in self.splits[split]])


def listed_twice(source: Path, names: list[str]) -> PhicapError:
    return PhicapError(
        f"{source}: the splits list these images more than once: {some(names)}.\n"
        "Keep each image in one split, once."
    )


def problem(what: str, names: list[str]) -> list[str]:
    """A line on `names`, or none if there are none."""
    return [f"{what} ({len(names):,}): {some(names)}"] if names else []
