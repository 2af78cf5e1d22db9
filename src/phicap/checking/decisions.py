"""A reviewer's decisions on captions, in the file that the report page saves."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from phicap.data.names import clean_name
from phicap.data.readers.records import parse_records
from phicap.errors import PhicapError, some
from phicap.text.tokens import has_words
from phicap.utils.limits import require_caption

EXPECTED = (
    'Each has an "image", a "caption", and a "decision" that is accept, reject or edit. '
    'An edit has its new "text".'
)
PhotoAndCaption = tuple[str, str]

log = logging.getLogger(__name__)


class Decision(BaseModel):
    image: str
    """The photo's path, or as many of its last parts as tell it from the other photos."""
    caption: str
    decision: Literal["accept", "reject", "edit"]
    text: str = ""
    model_labelled: bool = False
    """Whether the text is a mended caption, which the reviewer took as it was."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if self.decision == "edit" and not has_words(self.text):
            raise ValueError("an edit needs a text")
        return self


def read_decisions(
    path: Path, captions: Iterable[PhotoAndCaption]
) -> dict[PhotoAndCaption, Decision]:
    """Returns the file's decision on each of the captions that has one."""
    photos = defaultdict(set)
    for photo, caption in captions:
        photos[PurePath(clean_name(photo)).name, caption].add(photo)
    decided = {}
    unmatched = []
    for decision in parse_records(Decision, path, EXPECTED):
        require_caption(decision.text, path)
        name = PurePath(clean_name(decision.image)).name
        matches = _likest(decision.image, sorted(photos[name, decision.caption]))
        if len(matches) > 1:
            raise PhicapError(f"{path}: {decision.image} may be {matches[0]} or {matches[1]}.")
        if matches:
            decided[matches[0], decision.caption] = decision
        else:
            unmatched.append(decision.image)
    note = f"are on captions that are not among those checked: {some(unmatched)}."
    if unmatched and not decided:
        raise PhicapError(f"All decisions of {path} {note}")
    if unmatched:
        log.warning("%s of the decisions of %s %s", f"{len(unmatched):,}", path, note)
    return decided


def _likest(name: str, photos: Sequence[str]) -> list[str]:
    """Returns the photos whose paths end in `name`, or in which it ends.

    So the file still applies if the command runs in another folder, or is given absolute paths.
    """
    wanted = _parts(name)
    if exact := [photo for photo in photos if _parts(photo) == wanted]:
        return exact
    return [
        photo
        for photo in photos
        if all(own == other for own, other in zip(_parts(photo), wanted, strict=False))
    ]


def _parts(path: str) -> list[str]:
    """Returns a path's names from the file's outwards, without those of parent folders."""
    return [part for part in reversed(clean_name(path).split("/")) if part not in ("", "..")]
