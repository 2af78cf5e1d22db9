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
# A folder's name must fit a stricter pattern than a file's, because `train_station` is a subject.
FOLDER = re.compile(rf"(?:images?[-_ ])?({_WORDS})[-_ ]?(?:\d*|images?|imgs|set|data)", re.I)


def split_named(word: str, place: str) -> str | None:
    """Returns the split that a cell's word means, or None if it is empty. Other words raise."""
    word = word.strip()
    if not word:
        return None
    if word.lower() not in SPLIT_NAMES:
        raise PhicapError(f"{place}: unknown split {word[:40]!r}. Use train, val or test.")
    return SPLIT_NAMES[word.lower()]


def split_of_file(name: str) -> str | None:
    """Returns the split in a name such as `captions_train2017.json`, or None if it has none."""
    match = IN_FILE_NAME.search(name)
    return SPLIT_NAMES[match[1].lower()] if match else None


def split_of_folder(file: str) -> str | None:
    """Returns the split of the first folder on the way to `file` that is named for one, or None."""
    return _split_of_folders(file.rpartition("/")[0])


@lru_cache(maxsize=1024)
def _split_of_folders(path: str) -> str | None:
    for folder in path.split("/"):
        if match := FOLDER.fullmatch(folder):
            return SPLIT_NAMES[match[1].lower()]
    return None


def first_names(
    names: Sequence[str], copies: Iterable[Hashable], records: Iterable[str | None]
) -> list[str]:
    """Returns, for each image, the first name of all those that must share its split.

    Images belong together if they have the same entry in `copies`, or in `records`.
    """
    # This is a union-find, in which the image with the first name leads each group.
    leaders = list(range(len(names)))

    def leader(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for labels in (copies, records):
        firsts: dict[Hashable, int] = {}
        for at, label in enumerate(labels):
            if label is None:
                continue
            other = firsts.setdefault(label, at)
            if other != at:
                first, second = sorted((leader(at), leader(other)), key=names.__getitem__)
                leaders[second] = first
    return [names[leader(at)] for at in range(len(names))]


def split_by_name(name: str, val_share: float, test_share: float) -> str:
    """Returns an image's split by a hash of its name alone, so that adding images moves none.

    Test and validation take opposite ends, so that a change of one share leaves the other alone.
    """
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    place = int.from_bytes(digest[:6], "big") / 2**48
    if place < test_share:
        return "test"
    if place >= 1 - val_share:
        return "val"
    return "train"
