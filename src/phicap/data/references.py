"""Reference captions from a file in any known format, and matching a system's results to them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from phicap.data.captions import SPLITS, CaptionedImage, CaptionSet
from phicap.data.readers.coco import parse_coco, read_results
from phicap.data.readers.flickr8k import read_token_file
from phicap.data.readers.karpathy import parse_karpathy
from phicap.errors import PhicapError, some
from phicap.files import read_json

NO_SPLIT = "none"


@dataclass(frozen=True)
class Matched:
    captions: dict[int, str]
    """By the image's place among the references."""
    unmatched: list[str]


class References:
    def __init__(self, captions: CaptionSet) -> None:
        self.source = captions.source
        self.images = [image for images in captions.splits.values() for image in images]
        self._splits = [split for split, images in captions.splits.items() for _ in images]
        # A result may give a file name without its suffix, but an exact name or id comes first.
        stems = Counter(Path(image.name).stem for image in self.images)
        self._places: dict[str, int] = {}
        for place, image in enumerate(self.images):
            if stems[stem := Path(image.name).stem] == 1:
                self._places.setdefault(stem, place)
            self._places |= {image.name: place, str(image.image_id): place}

    @classmethod
    def read(cls, path: Path) -> "References":
        if path.suffix.lower() == ".json":
            content = read_json(path)
            if not isinstance(content, dict) or "annotations" not in content:
                return cls(parse_karpathy(content, path, path.parent))
            images = parse_coco(content, path)
        else:
            tokens = read_token_file(path).items()
            images = [CaptionedImage(name, Path(name), tuple(texts)) for name, texts in tokens]
        return cls(CaptionSet.checked(path, {NO_SPLIT: images}))

    def match(self, path: Path) -> Matched:
        captions: dict[int, str] = {}
        unmatched, repeated = [], []
        for result in read_results(path):
            name = str(result.image_id).strip()
            if (place := self._places.get(name)) is None:
                unmatched.append(name)
            elif place in captions:
                repeated.append(name)
            else:
                captions[place] = result.caption
        if repeated:
            raise PhicapError(
                f"{path} has more than one caption for: {some(list(dict.fromkeys(repeated)))}. "
                "Keep one for each image."
            )
        if not captions:
            known = some([str(image.image_id) for image in self.images], 1) or "it has none"
            raise PhicapError(
                f"No image_id of {path} ({some(unmatched, 1)}) is in {self.source} ({known})."
            )
        return Matched(dict(sorted(captions.items())), unmatched)

    def split_of(self, matched: Matched) -> str:
        found = {self._splits[place] for place in matched.captions}
        return "+".join(split for split in SPLITS if split in found) or NO_SPLIT
