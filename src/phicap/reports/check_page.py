"""`check --report`: each photo with its phrases marked and boxed, the most doubtful first."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from phicap.reports.page import place_in_percent, thumbnail, write_page
from phicap.text.caption import Box
from phicap.text.checked import CheckedCaption
from phicap.utils.limits import MAX_REPORT_PHOTOS
from phicap.utils.sharing import short_paths


class _Entry(NamedTuple):
    """What the page shows of one photo. The template unpacks the fields in this order."""

    name: str
    result: CheckedCaption
    photo: str | None
    spans: list[tuple[str, int | None]]
    places: list[Box | None]
    """Each phrase's left, top, width and height, in percent of the photo."""


def write_check_page(path: Path, checked: Sequence[CheckedCaption], errors: Sequence[str]) -> None:
    shown = sorted(checked, key=lambda result: result.support)[:MAX_REPORT_PHOTOS]
    names = short_paths(result.image or "An image without a file" for result in shown)
    entries = (_entry(name, result, len(shown)) for name, result in zip(names, shown, strict=True))
    doubtful = sum(_is_doubtful(result) for result in checked)
    counts = {"count": len(checked), "shown": len(shown), "doubtful": doubtful}
    write_page(path, "check.html", entries=entries, errors=errors, **counts)


def _entry(name: str, result: CheckedCaption, photos_on_page: int) -> _Entry:
    photo = thumbnail(result.image, photos_on_page) if result.image else None
    places = [
        place_in_percent(phrase.box, result.size) if phrase.box else None
        for phrase in result.phrases
    ]
    return _Entry(name, result, photo, list(_spans(result)), places)


def _is_doubtful(result: CheckedCaption) -> bool:
    return not all(phrase.supported for phrase in result.phrases)


def _spans(result: CheckedCaption) -> Iterator[tuple[str, int | None]]:
    """Yields the caption's text in pieces, each with its place among the phrases, or None."""
    done = 0
    for at, phrase in enumerate(result.phrases):
        yield result.caption[done : phrase.start], None
        yield phrase.text, at
        done = phrase.start + len(phrase.text)
    yield result.caption[done:], None
