"""The ways in which a data set says its splits, and phicap's own for when it does not."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

from phicap.errors import PhicapError

# Hugging Face's words, and Karpathy's `restval`, on which the paper trains (section VI-A).
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_WORDS = "|".join(SPLIT_NAMES)
IN_FILE_NAME = re.compile(rf"(?<![A-Za-z])((?i:{_WORDS}))(?![a-z])")
# Stricter, because `train_station` is a subject.
FOLDER = re.compile(rf"(?:images?[-_ ])?({_WORDS})[-_ ]?(?:\d*|images?|imgs|set|data)", re.I)


def split_named(word: str, place: str) -> str | None:
    if not (word := word.strip()):
        return None
    if word.lower() not in SPLIT_NAMES:
        raise PhicapError(f"{place}: unknown split {word[:40]!r}. Use train, val or test.")
    return SPLIT_NAMES[word.lower()]


def split_of_file(name: str) -> str | None:
    """As in `captions_train2017.json` and `Flickr_8k.devImages.txt`."""
    found = IN_FILE_NAME.search(name)
    return SPLIT_NAMES[found[1].lower()] if found else None


def split_of_folder(file: str) -> str | None:
    """That of the first folder on the way to `file` that is named for one."""
    return _of_folders(file.rpartition("/")[0])


@lru_cache(maxsize=1024)
def _of_folders(path: str) -> str | None:
    found = next(filter(None, map(FOLDER.fullmatch, path.split("/"))), None)
    return SPLIT_NAMES[found[1].lower()] if found else None


def first_names(
    names: Sequence[str], copies: Iterable[Hashable], records: Iterable[str | None]
) -> list[str]:
    """Returns, for each image, the first name of all those that must share its split.

    Images belong together if they have the same entry in `copies`, or in `records`.
    """
    leaders = list(range(len(names)))

    def leader(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for labels in (copies, records):
        firsts: dict[Hashable, int] = {}
        for at, label in enumerate(labels):
            if label is not None and (other := firsts.setdefault(label, at)) != at:
                first, second = sorted((leader(at), leader(other)), key=names.__getitem__)
                leaders[second] = first
    return [names[leader(at)] for at in range(len(names))]


def split_by_name(name: str, val_share: float, test_share: float) -> str:
    """It depends on nothing but the name, so adding images moves none.

    Test and validation take opposite ends, so that a change of one share leaves the other alone.
    """
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    place = int.from_bytes(digest[:6], "big") / 2**48
    return "test" if place < test_share else "val" if place >= 1 - val_share else "train"
