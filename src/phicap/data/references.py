"""Reference captions from a file in any known format, and matching a system's results to them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phicap.data.captions import SPLITS, CaptionedImage, CaptionSet
from phicap.data.formats import read_listing
from phicap.data.names import match_names
from phicap.data.readers.coco import Captioned
from phicap.data.results import read_results
from phicap.data.settings import DataSettings, ScoreTokenizer
from phicap.data.sources import load_captions
from phicap.errors import PhicapError, some
from phicap.utils.settings import parse_settings, read_config

NO_SPLIT = "none"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Matched:
    captions: dict[int, str]
    """By the image's place among the references."""
    unmatched: list[str]
    alternatives: list[tuple[str, ...]]
    """In the order of `captions`."""


class References:
    def __init__(self, captions: CaptionSet, tokenizer: ScoreTokenizer = "ptb") -> None:
        self.files, self.tokenizer = captions.files, tokenizer
        self._whole = captions
        if any(image.captions for image in captions.images) or NO_SPLIT not in captions.splits:
            captions = captions.keeping(lambda image: bool(image.captions))
        self.source, self.images = captions.source, captions.images
        self.comparable = captions.comparable
        self._splits = [split for split, images in captions.splits.items() for _ in images]
        # A result may give a file name without its suffix, but an exact name or id comes first.
        stems = Counter(Path(image.name).stem for image in self.images)
        self._places: dict[str, int] = {}
        for place, image in enumerate(self.images):
            if stems[stem := Path(image.name).stem] == 1:
                self._places.setdefault(stem, place)
            self._places.update({image.name: place, str(image.image_id): place})

    @classmethod
    def of(cls, data: DataSettings) -> "References":
        captions = load_captions(data)
        for line in captions.problems:
            log.info("%s.", line)
        return cls(captions, data.score_tokenizer)

    @classmethod
    def read(cls, path: Path, keys: Mapping[str, Any] | None = None) -> "References":
        """Of a caption file or, as `data=custom` reads it, a folder. `keys` are of `data`."""
        values = read_config("config")["data"] | {"name": "custom", "root": path, **(keys or {})}
        data = parse_settings(DataSettings, values, "data")
        if path.is_dir():
            return cls.of(data)
        listing, splits = read_listing(path, data.columns, False, data.encoding), defaultdict(list)
        for line in listing.notes:
            log.warning("%s: %s.", path, line)
        names = Counter(x.name for x in listing.images)
        for x in listing.images:
            image = CaptionedImage(
                x.name if names[x.name] == 1 else x.file, Path(x.name), tuple(x.captions), x.coco_id
            )
            splits[x.split or NO_SPLIT].append(image)
        return cls(
            replace(CaptionSet.checked(path, splits), files=(listing.described,)),
            data.score_tokenizer,
        )

    @classmethod
    def none_for(cls, path: Path, results: Sequence[Captioned] | None = None) -> "References":
        """The results' own images, for the scores that need no references."""
        listed = {str(x.image_id).strip(): x for x in results or read_results(path)}
        images = [CaptionedImage(x.file_name or y, Path(y), (), y) for y, x in listed.items()]
        return cls(CaptionSet(path, {NO_SPLIT: images}, [], files=(str(path),)))

    @property
    def fingerprints(self) -> dict[str, str]:
        return {split: self._whole.fingerprint(split) for split in SPLITS}

    def match(self, path: Path, results: Sequence[Captioned] | None = None) -> Matched:
        """Where `results` are given, `path` only names them in messages."""
        captions: dict[int, Captioned] = {}
        unmatched, repeated = [], []
        results = read_results(path) if results is None else results
        names = [str(result.image_id).strip() for result in results]
        others = [name for name in names if name not in self._places]
        alike = zip(others, match_names(others, [x.name for x in self.images]), strict=True)
        places = self._places | {name: found[0] for name, found in alike if len(found) == 1}
        for name, result in zip(names, results, strict=True):
            if (place := places.get(name)) is None:
                unmatched.append(name)
            elif place in captions:
                repeated.append(name)
            else:
                captions[place] = result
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
        captions = dict(sorted(captions.items()))
        texts = {place: result.caption for place, result in captions.items()}
        return Matched(texts, unmatched, [result.alternatives for result in captions.values()])

    def places_in(self, split: str) -> list[int]:
        """All images count where the references have no splits."""
        if not (found := [at for at, x in enumerate(self._splits) if x in (split, NO_SPLIT)]):
            raise PhicapError(f"{self.source} has no captioned images in the {split} split.")
        return found

    def split_of(self, matched: Matched) -> str:
        found = {self._splits[place] for place in matched.captions}
        return "+".join(split for split in SPLITS if split in found) or NO_SPLIT
