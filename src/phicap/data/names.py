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
    """The same on every system: macOS splits accents off, and Windows has backslashes."""
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/")).removeprefix("./")


def coco_number(name: str) -> str | None:
    """Returns the id in a file name of COCO's, which is the same in the 2014 and 2017 releases."""
    found = COCO_NAME.fullmatch(_split(name).parts[-1])
    return str(int(found[1])) if found else None


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[list[int]]:
    """For each of `wanted`, the places in `present` of what it may mean: none, one or several.

    Leading folders, letter case, a number's leading zeros and an absent suffix may differ, as
    long as that makes no two of `wanted` the same. The closest likeness counts. `dogs/1.jpg` may be
    `images/1.jpg`, but never `cats/1.jpg`.
    """
    places = {name: place for place, name in enumerate(present)}
    found = [[places[name]] if name in places else [] for name in wanted]
    taken = {options[0] for options in found if options}
    if all(found) or len(taken) == len(present):
        return found
    wanted_names, present_names = list(map(_split, wanted)), list(map(_split, present))
    depth = min(FOLDERS_COMPARED, max(len(name.parts) for name in wanted_names) - 1)
    named, there = (
        {x.casefold() for name in y for x in name.parts[:-1]} for y in (wanted_names, present_names)
    )

    def may_be(name: _Name, place: int) -> bool:
        written, actual = (
            [x.casefold() for x in y.parts[-2::-1]] for y in (name, present_names[place])
        )
        for level, (asked, given) in enumerate(zip(written, [*actual, ""], strict=False)):
            if asked != given:
                is_elsewhere = (asked in there and asked not in actual) or (
                    given in named and given not in written
                )
                is_subject = given and not any(map(CONTAINER.search, (asked, given)))
                return not is_elsewhere and not (level == 0 and is_subject and asked not in actual)
        return True

    spellings: tuple[Callable[[str], str], ...] = (str, _loosely)
    for folders, spelled in product(range(depth, -1, -1), spellings):
        keys = [spelled("/".join(name.parts[-1 - folders :])) for name in wanted_names]
        rivals = Counter(zip(keys, (name.suffix for name in wanted_names), strict=True))
        free = defaultdict(list)
        for place, name in enumerate(present_names):
            if place not in taken:
                free[spelled("/".join(name.parts[-1 - folders :]))].append(place)
        claims = {
            at: _by_suffix(
                name.suffix, [x for x in free.get(keys[at], []) if may_be(name, x)], present_names
            )
            for at, name in enumerate(wanted_names)
            if not found[at] and rivals[keys[at], name.suffix] == 1
        }
        claimed = Counter(place for options in claims.values() for place in options)
        for at, options in claims.items():
            if all(claimed[place] == 1 for place in options):
                found[at] = options
                taken.update(options)
        if all(found):
            break
    return found


def _split(name: str) -> _Name:
    name = clean_name(name)
    stem, _, suffix = name.rpartition(".") if is_image_name(name) else (name, "", "")
    return _Name(stem.split("/"), suffix.lower())


def _loosely(key: str) -> str:
    return LEADING_ZEROS.sub("", key.casefold())


def _by_suffix(suffix: str, places: list[int], names: list[_Name]) -> list[int]:
    same = [place for place in places if names[place].suffix == suffix]
    return same or [place for place in places if not (suffix and names[place].suffix)]
