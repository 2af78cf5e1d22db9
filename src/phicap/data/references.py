"""Reference captions from a file in any known format, and matching a system's results to them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from phicap.data.captions import SPLITS, CaptionedImage, CaptionSet
from phicap.data.copies import copy_groups
from phicap.data.formats import read_listing
from phicap.data.identity import identify
from phicap.data.matching import places_of
from phicap.data.readers.coco import Captioned
from phicap.data.readers.columns import listed
from phicap.data.results import Results
from phicap.data.settings import DataSettings, ScoreTokenizer
from phicap.data.sources import load_captions
from phicap.data.table import Images
from phicap.errors import PhicapError, some
from phicap.text.tokens import tokenize
from phicap.utils.settings import parse_settings, read_config

NO_SPLIT = "none"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Matched:
    """A system's results, matched to the reference images."""

    captions: dict[int, str]
    """The system's captions, by their image's place among the references."""
    unmatched: list[str]
    """The names of the results whose image is not among the references."""
    alternatives: list[tuple[str, ...]]
    """Each result's further captions, in the order of `captions`."""
    trained_on: frozenset[int] = frozenset()
    """The places of the photos that the system is known to have learned from."""


class References:
    """The images that results are scored against, with their captions and splits."""

    def __init__(
        self,
        captions: CaptionSet,
        tokenizer: ScoreTokenizer = "ptb",
        has_photos: bool = False,
        rivals: Sequence[str] = (),
    ) -> None:
        """`has_photos` says that the images' paths lead to their files.

        `rivals` are the file's other columns that hold sentences, unless the user has chosen one.
        """
        self._rivals = rivals
        self.files = captions.files
        self.tokenizer = tokenizer
        self.has_photos = has_photos
        self._whole = captions
        if captions.images.caption_counts.any() or NO_SPLIT not in captions.splits:
            with_captions = {x: y.only(y.caption_counts > 0) for x, y in captions.splits.items()}
            captions = replace(captions, splits=with_captions)
        self.source = captions.source
        self.images = captions.images
        self.comparable = captions.comparable
        self._splits = [split for split, own in captions.splits.items() for _ in range(len(own))]

    @classmethod
    def of(cls, data: DataSettings) -> "References":
        """Returns the references of a configured data set."""
        captions = load_captions(data)
        for line in captions.problems:
            log.info("%s.", line)
        return cls(captions, data.score_tokenizer, has_photos=True)

    @classmethod
    def read(cls, path: Path, keys: Mapping[str, Any] | None = None) -> "References":
        """Reads a caption file, or a folder as `data=custom` does. `keys` are keys of `data`."""
        values = read_config("config")["data"] | {"name": "custom", "root": path, **(keys or {})}
        data = parse_settings(DataSettings, values, "data")
        if path.is_dir():
            return cls.of(data)
        listing = read_listing(path, data.columns, False, data.encoding)
        for line in listing.notes:
            log.warning("%s: %s.", path, line)
        names = Counter(image.name for image in listing.images)
        splits = defaultdict(list)
        for image in listing.images:
            captioned = CaptionedImage(
                name=image.name if names[image.name] == 1 else image.file,
                path=Path(image.name),
                captions=tuple(image.captions),
                coco_id=image.coco_id,
                listed_id=image.listed_id,
            )
            splits[image.split or NO_SPLIT].append(captioned)
        return cls(
            replace(CaptionSet.checked(path, splits), files=(listing.described,)),
            data.score_tokenizer,
            rivals=() if data.caption_column else listing.rivals,
        )

    @classmethod
    def none_for(cls, results: Results) -> "References":
        """Returns the results' own images without captions, for scores that need no references."""
        ids = {_result_name(result): result.image_id for result in results.captions}
        images = [CaptionedImage(name, Path(name), (), image_id) for name, image_id in ids.items()]
        return cls(
            CaptionSet(results.path, {NO_SPLIT: Images.of(images)}, [], files=(str(results.path),))
        )

    @property
    def fingerprints(self) -> dict[str, str]:
        return {split: self._whole.fingerprint(split) for split in SPLITS}

    def match(self, results: Results) -> Matched:
        """Finds each result's image. Raises if none is found, or if an image has two results."""
        captions: dict[int, Captioned] = {}
        unmatched = []
        repeated = []
        for result, place in zip(results.captions, places_of(results, self.images), strict=True):
            name = _result_name(result)
            if place is None:
                unmatched.append(name)
            elif place in captions:
                repeated.append(name)
            else:
                captions[place] = result
        if repeated:
            raise PhicapError(
                f"{results.path} has more than one caption for: "
                f"{some(list(dict.fromkeys(repeated)))}. Keep one for each image.{_rivals(results)}"
            )
        if not captions:
            known = some([str(image.image_id) for image in self.images], 1) or "it has none"
            raise PhicapError(
                f"No image_id of {results.path} ({some(unmatched, 1)}) is in {self.source} "
                f"({known})."
            )
        captions = dict(sorted(captions.items()))
        texts = {place: result.caption for place, result in captions.items()}
        self._require_other_than_references(texts, results)
        alternatives = [result.alternatives for result in captions.values()]
        trained_on = frozenset(place for place, result in captions.items() if result.trained_on)
        return Matched(texts, unmatched, alternatives, trained_on)

    def _require_other_than_references(self, texts: Mapping[int, str], results: Results) -> None:
        """Warns if most results are references, or raises if another column could be read.

        Where a file has several columns of sentences, the wrong one may have been taken.
        """
        references = self.images.references
        copied = sum(_repeats(text, references[at]) for at, text in texts.items())
        if 2 * copied <= len(texts):
            return
        fact = (
            f"{results.path}: {copied:,} of the {len(texts):,} results are references, "
            "word for word."
        )
        advice = _rivals(results)
        if self._rivals:
            advice += (
                f"\nThe references of {self.source} may be in {listed(self._rivals)}. "
                "Choose the column with data.caption_column."
            )
        if advice:
            raise PhicapError(fact + advice)
        log.warning("%s", fact)

    def without_result(self, matched: Matched) -> list[str]:
        """Returns the names of the images that lack a result, in the splits that have one."""
        splits = {self._splits[place] for place in matched.captions}
        names = self.images.names
        return [
            names[place]
            for place, split in enumerate(self._splits)
            if split in splits and place not in matched.captions
        ]

    def training_paths(self) -> list[Path]:
        """Returns the paths of the training photos, or none if the references have no photos."""
        return list(self._whole.splits["train"].paths) if self.has_photos else []

    def repeating_training_photos(self, places: Sequence[int]) -> set[int]:
        """Returns those of `places` that are held out, but are copies of training photos."""
        training = self.training_paths()
        held_out = [place for place in places if self._splits[place] != "train"]
        if not (training and held_out):
            return set()
        held_out_paths = [self.images[place].path for place in held_out]
        groups = copy_groups(identify(held_out_paths + training))
        trained_on = set(groups[len(held_out) :])
        return set(compress(held_out, (group in trained_on for group in groups)))

    def places_in(self, split: str) -> list[int]:
        """Returns the places of a split's images, or of all if the references have no splits."""
        places = [at for at, name in enumerate(self._splits) if name in (split, NO_SPLIT)]
        if not places:
            raise PhicapError(f"{self.source} has no captioned images in the {split} split.")
        return places

    def split_of(self, matched: Matched) -> str:
        """Returns the splits that the results are of, as in "test" or "val+test"."""
        splits = {self._splits[place] for place in matched.captions}
        return "+".join(split for split in SPLITS if split in splits) or NO_SPLIT


def _repeats(text: str, references: Sequence[str]) -> bool:
    """Says whether a text is one of the references, or is mostly made of several of them.

    Letter case, punctuation and spaces do not count, because scripts often tokenize references.
    """
    letters = _letters(text)
    rest = letters
    found = 0
    for reference in sorted(map(_letters, references), key=len, reverse=True):
        if reference and reference in rest:
            rest = rest.replace(reference, "", 1)
            found += 1
    if found == 1:
        return not rest
    return 2 * len(rest) < len(letters)


def _letters(text: str) -> str:
    return "".join(tokenize(text))


def _result_name(result: Captioned) -> str:
    return result.file_name or str(result.image_id).strip()


def _rivals(results: Results) -> str:
    """Returns a line of advice on the file's other columns of sentences, or "" if it has none."""
    if not results.rivals:
        return ""
    return (
        f"\nThe system's captions may be in {listed(results.rivals)}. "
        "Choose the column with results.caption_column."
    )
