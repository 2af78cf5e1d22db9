"""Finding files by their names as users write them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from phicap.data.folders import is_image_name

FOLDERS_COMPARED = 3
# A folder that says nothing of what its photos show, and so may have been renamed.
CONTAINER = re.compile(r"image|img|photo|pic|data|jpe?g|png|file|upload|train|val|test|^\.*$")
LEADING_ZEROS = re.compile(r"(?<![^/])0+(?=\d+$)")
COCO_NAME = re.compile(r"(?:COCO_\w+_)?(0\d{11})")


class _Name(NamedTuple):
    parts: list[str]
    """The folders, and the file's name without its suffix."""
    suffix: str


def clean_name(name: str) -> str:
    """Returns a file name in the form that is the same on every system.

    macOS splits accents off their letters, and Windows has backslashes.
    """
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/")).removeprefix("./")


def coco_number(name: str) -> str | None:
    """Returns the id in a file name of COCO's, which is the same in the 2014 and 2017 releases."""
    match = COCO_NAME.fullmatch(_split(name).parts[-1])
    return str(int(match[1])) if match else None


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[list[int]]:
    """Returns, for each of `wanted`, the places in `present` that it may mean: any number of them.

    Leading folders, letter case, a number's leading zeros and an absent suffix may differ, as
    long as that makes no two of `wanted` the same. The closest likeness counts. `dogs/1.jpg` may be
    `images/1.jpg`, but never `cats/1.jpg`.
    """
    places = {name: place for place, name in enumerate(present)}
    matches = [[places[name]] if name in places else [] for name in wanted]
    taken = {options[0] for options in matches if options}
    if all(matches) or len(taken) == len(present):
        return matches

    matcher = _LooseMatcher(wanted, present)
    spellings: tuple[Callable[[str], str], ...] = (str, _loosely)
    # Each round compares less of the names than the one before, so closer likenesses win.
    for folders, spelled in product(range(matcher.depth, -1, -1), spellings):
        claims = matcher.claims(folders, spelled, matches, taken)
        claim_counts = Counter(place for options in claims.values() for place in options)
        for at, options in claims.items():
            if all(claim_counts[place] == 1 for place in options):
                matches[at] = options
                taken.update(options)
        if all(matches):
            break
    return matches


class _LooseMatcher:
    """Compares wanted names with present files where they are not exactly the same."""

    def __init__(self, wanted: Sequence[str], present: Sequence[str]) -> None:
        self.wanted = list(map(_split, wanted))
        self.present = list(map(_split, present))
        self.depth = min(FOLDERS_COMPARED, max(len(name.parts) for name in self.wanted) - 1)
        self.wanted_folders = _all_folders(self.wanted)
        self.present_folders = _all_folders(self.present)

    def claims(
        self, folders: int, spelled: Callable[[str], str], matches: list[list[int]], taken: set[int]
    ) -> dict[int, list[int]]:
        """Returns the files that each name without a match may mean, by the name's place.

        Only the file's name and its last `folders` folders are compared, as `spelled` writes them.
        A name that is then the same as another wanted name claims nothing.
        """

        def key_of(name: _Name) -> str:
            return spelled("/".join(name.parts[-1 - folders :]))

        keys = list(map(key_of, self.wanted))
        key_counts = Counter(zip(keys, (name.suffix for name in self.wanted), strict=True))
        free = defaultdict(list)
        for place, name in enumerate(self.present):
            if place not in taken:
                free[key_of(name)].append(place)
        claims = {}
        for at, (name, key) in enumerate(zip(self.wanted, keys, strict=True)):
            if not matches[at] and key_counts[key, name.suffix] == 1:
                places = [place for place in free.get(key, []) if self._may_be(name, place)]
                claims[at] = _by_suffix(name.suffix, places, self.present)
        return claims

    def _may_be(self, name: _Name, place: int) -> bool:
        """Says whether the folders of a wanted name allow it to mean the file at `place`.

        The innermost folder in which the two differ decides.
        """
        written = _folders_outwards(name)
        actual = _folders_outwards(self.present[place])
        for level, (asked, given) in enumerate(zip(written, [*actual, ""], strict=False)):
            if asked == given:
                continue
            asked_is_elsewhere = asked in self.present_folders and asked not in actual
            given_is_for_others = given in self.wanted_folders and given not in written
            if asked_is_elsewhere or given_is_for_others:
                return False
            are_subjects = given and not any(map(CONTAINER.search, (asked, given)))
            return not (level == 0 and are_subjects and asked not in actual)
        return True


def _all_folders(names: list[_Name]) -> set[str]:
    return {folder.casefold() for name in names for folder in name.parts[:-1]}


def _folders_outwards(name: _Name) -> list[str]:
    """Returns a name's folders in lower case, starting with the one that holds the file."""
    return [folder.casefold() for folder in reversed(name.parts[:-1])]


def _split(name: str) -> _Name:
    name = clean_name(name)
    if not is_image_name(name):
        return _Name(name.split("/"), "")
    stem, _, suffix = name.rpartition(".")
    return _Name(stem.split("/"), suffix.lower())


def _loosely(key: str) -> str:
    """Returns a name in lower case, and without the leading zeros of a numbered file."""
    return LEADING_ZEROS.sub("", key.casefold())


def _by_suffix(suffix: str, places: list[int], names: list[_Name]) -> list[int]:
    """Returns the places with the same suffix or, failing those, where either side has none."""
    same = [place for place in places if names[place].suffix == suffix]
    return same or [place for place in places if not (suffix and names[place].suffix)]
