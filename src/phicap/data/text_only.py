"""Captions that have no photo: `data.text`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from phicap.data.captions import CaptionSet, problem
from phicap.data.content import accepted
from phicap.data.formats import read_listing
from phicap.data.listing import Listing, NotCaptions, Unreadable, read_caption_text
from phicap.data.readers.columns import ColumnNames, column_key, is_caption_key
from phicap.data.readers.rows import names_image, row_at, rows_of
from phicap.data.readers.table import SEPARATORS, TITLE_LINES
from phicap.data.settings import DataSettings
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.text.tokens import has_words, tokenize

LINE_SUFFIXES = (".txt", ".csv", ".tsv")

log = logging.getLogger(__name__)


def read_text_only(path: Path, data: DataSettings, photos: CaptionSet) -> list[tuple[str, ...]]:
    """Returns each image's captions, without those that `photos` has or that are held out."""
    named = ColumnNames(parts=data.parts, version=data.version)
    listing = _listing(path, named, data.encoding)
    known = {Path(image.name).stem for image in photos.images}
    known |= {str(image.image_id) for image in photos.images}
    kept = []
    others = []
    for image in listing.images:
        names = {Path(image.name).stem, str(image.coco_id)}
        if image.split in ("val", "test") or names & known:
            others.append(image.name)
        elif captions := tuple(filter(has_words, image.captions)):
            kept.append(captions)
    notes = listing.notes
    notes += problem("Images that have a photo or are held out, which are left out", others)
    if data.version > 1:
        kept, held_out = _without_held_out(kept, photos)
        notes += problem("Captions of validation or test images, which are left out", held_out)
    for line in notes:
        log.info("%s: %s.", path, line)
    if not kept:
        raise PhicapError(f"data.text={path} holds no caption of an image without a photo.")
    log.info("Read %d captions without photos from %s.", sum(map(len, kept)), listing.described)
    return kept


def _listing(path: Path, named: ColumnNames, encoding: str | None) -> Listing:
    """Reads a caption file of any known format, or else a text with a caption in each row."""
    if path.suffix.lower() not in LINE_SUFFIXES:
        return read_listing(path, named, encoding=encoding)
    try:
        listing = read_listing(path, named, encoding=encoding)
        # A sentence's first word is no image's id, unless it has digits as ids do.
        has_digits = (any(map(str.isdigit, image.name)) for image in listing.images)
        if not listing.by_ids or all(has_digits):
            return listing
    except Unreadable:
        raise
    except NotCaptions:
        pass
    listing = Listing(path, Structure("table"), columns="a caption in each row")
    for number, text in _rows(read_caption_text(path, encoding).split("\n"), path):
        listing.add(f"line {number}", f"line {number}", [text])
    return accepted(listing, named)


def _rows(lines: list[str], path: Path) -> Iterator[tuple[int, str]]:
    """Yields each row's line number and caption: its cell under a header, or the whole line."""
    for at in range(min(len(lines), TITLE_LINES)):
        separator = next((mark for mark in SEPARATORS if mark in lines[at]), ",")
        header, _ = row_at(lines, at, separator)
        columns = [
            place
            for place, cell in enumerate(header)
            if len(cell.split()) == 1 and is_caption_key(column_key(cell))
        ]
        if len(columns) > 1:
            raise PhicapError(f"{path}, line {at + 1}: several columns may hold the captions.")
        if columns:
            for number, cells in rows_of(lines, separator, at + 1):
                # With only one column, a separator in a row is part of its caption.
                parts = cells if len(header) == 1 else cells[columns[0] : columns[0] + 1]
                yield number, separator.join(parts)
            return
    for number, line in enumerate(lines, 1):
        if "\t" in line.strip() or any(map(names_image, line.replace(",", " ").split())):
            raise PhicapError(
                f"{path}, line {number}: it has columns, but none is called `caption`. "
                "Add a header, or keep one caption on each line."
            )
        yield number, line


def _without_held_out(
    groups: list[tuple[str, ...]], photos: CaptionSet
) -> tuple[list[tuple[str, ...]], list[str]]:
    """Returns the groups that are left, and the captions that were taken out.

    People do write one sentence of two photos, but hardly two. A group that shares two sentences
    with one held-out image is that image's, and all of it goes.
    """
    owners = defaultdict(set)
    for image in (*photos.splits["val"], *photos.splits["test"]):
        for caption in image.captions:
            owners[_words(caption)].add(image.name)
    kept = []
    removed = []
    for group in groups:
        texts = list(map(_words, group))
        shared = Counter(name for text in set(texts) for name in owners.get(text, ()))
        is_held_out = max(shared.values(), default=0) > 1
        remaining = []
        for caption, text in zip(group, texts, strict=True):
            if is_held_out or text in owners:
                removed.append(repr(caption[:60]))
            else:
                remaining.append(caption)
        if remaining:
            kept.append(tuple(remaining))
    return kept, removed


def _words(caption: str) -> str:
    return " ".join(tokenize(caption))
