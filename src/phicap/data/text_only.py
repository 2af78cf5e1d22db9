"""Captions that have no photo: `data.text`."""

import logging
from collections.abc import Iterator
from pathlib import Path

from phicap.data.captions import CaptionSet, problem
from phicap.data.formats import read_listing
from phicap.data.listing import Listing, NotCaptions, Unreadable, read_caption_text
from phicap.data.readers.columns import CAPTION, TEXT, ColumnNames, column_key
from phicap.data.readers.rows import names_image, row_at, rows_of
from phicap.data.readers.table import SEPARATORS, TITLE_LINES
from phicap.errors import PhicapError
from phicap.text.tokens import has_words, tokenize

LINE_SUFFIXES = (".txt", ".csv", ".tsv")

log = logging.getLogger(__name__)


def read_text_only(path: Path, encoding: str | None, photos: CaptionSet) -> list[tuple[str, ...]]:
    """Each image's captions. Those of the images in `photos`, or of any held out, are left out."""
    listing = _listing(path, encoding)
    known = {x for image in photos.images for x in (Path(image.name).stem, str(image.image_id))}
    kept, others = [], []
    for image in listing.images:
        names = {Path(image.name).stem, str(image.coco_id)}
        if image.split in ("val", "test") or names & known:
            others.append(image.name)
        elif captions := tuple(filter(has_words, image.captions)):
            kept.append(captions)
    left_out = problem("Images that have a photo or are held out, which are left out", others)
    for line in [*listing.notes, *left_out]:
        log.info("%s: %s.", path, line)
    if not kept:
        raise PhicapError(f"data.text={path} holds no caption of an image without a photo.")
    log.info("Read %d captions without photos from %s.", sum(map(len, kept)), listing.described)
    _warn_of_held_out(kept, photos, path)
    return kept


def _listing(path: Path, encoding: str | None) -> Listing:
    """A caption file of any known format, or else lines of text."""
    if path.suffix.lower() not in LINE_SUFFIXES:
        return read_listing(path, ColumnNames(), encoding=encoding)
    try:
        listing = read_listing(path, ColumnNames(), encoding=encoding)
        # A sentence's first word is no image's id, unless it has digits as ids do.
        if not listing.by_ids or all(any(map(str.isdigit, x.name)) for x in listing.images):
            return listing
    except Unreadable:
        raise
    except NotCaptions:
        pass
    listing = Listing(path, columns="a caption in each row")
    for number, text in _rows(read_caption_text(path, encoding).split("\n"), path):
        listing.add(f"line {number}", f"line {number}", [text])
    return listing


def _rows(lines: list[str], path: Path) -> Iterator[tuple[int, str]]:
    """Of the column that a header names or, without one, whole lines."""
    for at in range(min(len(lines), TITLE_LINES)):
        separator = next((x for x in SEPARATORS if x in lines[at]), ",")
        keys = [
            column_key(x) if len(x.split()) == 1 else "" for x in row_at(lines, at, separator)[0]
        ]
        columns = [x for x, key in enumerate(keys) if CAPTION.fullmatch(key) or TEXT.fullmatch(key)]
        if len(columns) > 1:
            raise PhicapError(f"{path}, line {at + 1}: several columns may hold the captions.")
        if columns:
            for number, cells in rows_of(lines, separator, at + 1):
                own = cells if len(keys) == 1 else cells[columns[0] :][:1]
                yield number, separator.join(own)
            return
    for number, line in enumerate(lines, 1):
        if "\t" in line.strip() or any(map(names_image, line.replace(",", " ").split())):
            raise PhicapError(
                f"{path}, line {number}: it has columns, but none is called `caption`. "
                "Add a header, or keep one caption on each line."
            )
        yield number, line


def _warn_of_held_out(groups: list[tuple[str, ...]], photos: CaptionSet, path: Path) -> None:
    """People do write one sentence of two photos, but hardly all of an image's several."""
    said = {tuple(tokenize(text)) for group in groups for text in group}
    for split in ("val", "test"):
        several = (x for x in photos.splits[split] if len(x.captions) > 1)
        names = [x.name for x in several if said.issuperset(map(tuple, map(tokenize, x.captions)))]
        for line in problem(f"holds all the captions of these {split} images", names):
            log.warning("%s %s. Their scores will be too high.", path, line)
