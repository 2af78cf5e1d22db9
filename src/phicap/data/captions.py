"""The one type that every reader returns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phicap.errors import PhicapError, some
from phicap.text.tokens import tokenize

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class CaptionedImage:
    name: str
    """The file name. It identifies the image in a caption set and in a features file."""
    path: Path
    captions: tuple[str, ...]
    """As written: parsers and scorers do their own tokenizing."""
    coco_id: int | None = None

    @property
    def image_id(self) -> int | str:
        return self.name if self.coco_id is None else self.coco_id


@dataclass(frozen=True)
class CaptionSet:
    source: Path
    splits: dict[str, list[CaptionedImage]]
    problems: list[str]
    """What was left out, and why."""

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
            raise PhicapError(
                f"{source}: the splits list these images more than once: {some(repeated)}.\n"
                "Keep each image in one split, once."
            )
        kept: dict[str, list[CaptionedImage]] = {split: [] for split in SPLITS}
        wordless, uncaptioned = [], []
        for split, images in splits.items():
            for image in images:
                captions = tuple(filter(tokenize, image.captions))
                if len(captions) < len(image.captions):
                    wordless.append(image.name)
                if captions:
                    kept.setdefault(split, []).append(replace(image, captions=captions))
                else:
                    uncaptioned.append(image.name)
        found = [
            *problem("Images with a caption that has no words, which is left out", wordless),
            *problem("Images without a caption, which are left out", uncaptioned),
        ]
        return cls(source, kept, [*problems, *found])

    def require(self, split: str) -> list[CaptionedImage]:
        if not self.splits[split]:
            raise PhicapError(f"{self.source} has no captioned images in the {split} split.")
        return self.splits[split]

    def captions(self, split: str) -> list[str]:
        return [caption for image in self.splits[split] for caption in image.captions]


def problem(what: str, names: list[str]) -> list[str]:
    """A line on `names`, or none if there are none."""
    return [f"{what} ({len(names):,}): {some(names)}"] if names else []
