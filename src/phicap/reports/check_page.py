"""`check --report`: each photo with its phrases marked and boxed, the most doubtful first.

A reviewer accepts, rejects or edits the captions there, and saves a file of decisions.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from phicap.checking.decisions import Decision, PhotoAndCaption
from phicap.reports.page import bytes_per_photo, place_in_percent, thumbnail, write_page
from phicap.text.caption import Box
from phicap.text.checked import CheckedCaption
from phicap.utils.files import cache_key
from phicap.utils.limits import MAX_REPORT_PHOTOS
from phicap.utils.sharing import short_paths

NO_FILE = "An image without a file"
LARGE_PHOTOS = 1000
"""So many photos have the usual size. Those of less doubtful captions keep the page small."""
SMALL_PHOTO_BYTES = 7000


class _Entry(NamedTuple):
    """What the page shows of one caption. The template unpacks the fields in this order."""

    name: str
    result: CheckedCaption
    photo: int | None
    """The place of its photo among the page's."""
    spans: list[tuple[str, int | None]]
    places: list[Box | None]
    """Each phrase's left, top, width and height, in percent of the photo."""


def write_check_page(
    path: Path,
    checked: Sequence[CheckedCaption],
    errors: Sequence[str],
    decisions: Mapping[PhotoAndCaption, Decision],
) -> None:
    """Writes the page. It starts from `decisions`, so that a review can go on in a new page."""
    files = [result.image or NO_FILE for result in checked]
    names = dict(zip(files, short_paths(files), strict=True))
    shown = _most_doubtful(checked, decisions)
    photos = list(dict.fromkeys(result.image for result in shown if result.image))
    places = {photo: place for place, photo in enumerate(photos)}
    entries = (
        _entry(names[result.image or NO_FILE], result, places.get(result.image or ""))
        for result in shown
    )
    captions = [
        {"image": names[x.image or NO_FILE], "caption": x.caption, "mended": x.mended}
        for x in shown
    ]
    review = {
        # The browser keeps the decisions under this name. Another order leaves it the same.
        "id": cache_key(sorted((entry["image"], entry["caption"]) for entry in captions)),
        "captions": captions,
        "earlier": [
            decision.model_dump(exclude_defaults=True) | {"image": names.get(photo, decision.image)}
            for (photo, _), decision in decisions.items()
        ],
    }
    write_page(
        path,
        "check.html",
        entries=entries,
        thumbnails=_thumbnails(photos),
        review=review,
        errors=errors,
        count=len(checked),
        shown=len(shown),
        doubtful=sum(not result.supported for result in checked),
    )


def _most_doubtful(
    checked: Sequence[CheckedCaption], decisions: Mapping[PhotoAndCaption, Decision]
) -> list[CheckedCaption]:
    """Returns those that fit on a page. If not all do, the decided ones make room for others."""

    def doubt(result: CheckedCaption) -> tuple[bool, float]:
        return result.supported, 1.0 if result.support is None else result.support

    in_order = sorted(checked, key=doubt)
    if len(in_order) > MAX_REPORT_PHOTOS:
        in_order.sort(key=lambda result: (result.image, result.caption) in decisions)
    return in_order[:MAX_REPORT_PHOTOS]


def _thumbnails(photos: Sequence[str]) -> Iterator[str]:
    for place, photo in enumerate(photos):
        allowed = bytes_per_photo(len(photos)) if place < LARGE_PHOTOS else SMALL_PHOTO_BYTES
        yield thumbnail(photo, allowed) or ""


def _entry(name: str, result: CheckedCaption, photo: int | None) -> _Entry:
    places = [
        place_in_percent(phrase.box, result.size) if phrase.box else None
        for phrase in result.phrases
    ]
    return _Entry(name, result, photo, list(_spans(result)), places)


def _spans(result: CheckedCaption) -> Iterator[tuple[str, int | None]]:
    """Yields the caption's text in pieces, each with its place among the phrases, or None."""
    done = 0
    for at, phrase in enumerate(result.phrases):
        yield result.caption[done : phrase.start], None
        yield phrase.text, at
        done = phrase.start + len(phrase.text)
    yield result.caption[done:], None
