"""`check --report`: each photo with its phrases marked and boxed, the most doubtful first."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from phicap.reports.page import place_in_percent, thumbnail, write_page
from phicap.text.checked import CheckedCaption
from phicap.utils.limits import MAX_REPORT_PHOTOS
from phicap.utils.sharing import short_paths


def write_check_page(path: Path, checked: Sequence[CheckedCaption], errors: Sequence[str]) -> None:
    shown = sorted(checked, key=lambda result: result.support)[:MAX_REPORT_PHOTOS]
    names = short_paths(result.image or "An image without a file" for result in shown)
    entries = (
        (
            name,
            result,
            result.image and thumbnail(result.image, len(shown)),
            list(_spans(result)),
            [x.box and place_in_percent(x.box, result.size) for x in result.phrases],
        )
        for name, result in zip(names, shown, strict=True)
    )
    doubtful = sum(not all(x.supported for x in result.phrases) for result in checked)
    counts = {"count": len(checked), "shown": len(shown), "doubtful": doubtful}
    write_page(path, "check.html", entries=entries, errors=errors, **counts)


def _spans(result: CheckedCaption) -> Iterator[tuple[str, int | None]]:
    """The caption in pieces, each with its place among the phrases, if it is one."""
    done = 0
    for at, phrase in enumerate(result.phrases):
        yield result.caption[done : phrase.start], None
        yield phrase.text, at
        done = phrase.start + len(phrase.text)
    yield result.caption[done:], None
