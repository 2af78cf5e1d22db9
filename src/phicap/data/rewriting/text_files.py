"""Rewriting CSV and other text tables, Flickr's token files, and the texts beside photos."""

import csv
import io
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from phicap.data.names import clean_name
from phicap.data.readers import kaggle
from phicap.data.readers.cells import has_flag
from phicap.data.readers.flickr import LINE, SPACED
from phicap.data.readers.rows import row_at
from phicap.data.readers.table import trimmed
from phicap.data.rewriting.selection import Row, Selection, rewritten_cells
from phicap.data.structure import Shape, Structure
from phicap.text.tokens import has_words
from phicap.utils.files import read_text
from phicap.utils.spreadsheets import as_data


def rewritten_table(text: str, structure: Structure, selection: Selection) -> str:
    """Returns a text table's selected rows, below its own title and header."""
    lines = text.split("\n")
    shape = structure.shapes[""]
    has_header = any(shape.header)
    titles = [title.strip() for title in shape.header]
    added = [name for name in selection.added_columns if has_header and name not in titles]
    top = lines[: shape.start]
    if added:
        top[-1] = shape.separator.join([top[-1].rstrip(f" {shape.separator}"), *added])
    rows = _table_rows(lines, shape, [*titles, *added], selection)
    return "".join(f"{line}\n" for line in (*top, *rows))


def _table_rows(
    lines: list[str], shape: Shape, titles: list[str], selection: Selection
) -> Iterator[str]:
    """Yields the selected rows under `titles`. One that does not change is copied as it is."""
    columns = shape.columns
    kaggles_number = kaggle.number_column(shape.header) if columns.captions else None
    start = shape.start
    while start < len(lines):
        cells, used = row_at(lines, start, shape.separator)
        written = "\n".join(lines[start : start + used])
        start += used
        if kaggles_number is not None:
            cells = kaggle.mended(cells, kaggles_number, columns.captions[0])
        if not any(map(has_words, cells)) or trimmed(cells) == shape.header:
            continue
        cells = (cells + [""] * len(titles))[: len(titles)]
        is_read = not has_flag(dict(zip(shape.header, cells, strict=False)))
        rewritten, row = rewritten_cells(cells, columns, selection, is_read)
        if not row.is_written:
            continue
        for at in columns.captions:
            rewritten[at] = as_data(rewritten[at] or "")
        rewritten = list(map(str, row.noted_cells(rewritten, titles)))
        yield written if rewritten == cells else _line(rewritten, shape.separator)


def _line(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(cells)
    return line.getvalue().removesuffix("\n")


def rewritten_lines(text: str, structure: Structure, selection: Selection) -> str:
    """Returns the selected lines of a file in which each has an image's name and a caption."""
    lines = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        match = (LINE if structure.kind == "tokens" else SPACED).fullmatch(line)
        if not match:  # It is a title.
            lines.append(line)
            continue
        tag = structure.named.caption
        is_read = not tag or match.groupdict().get("tag") in (None, tag)
        row = Row(selection, [clean_name(match["name"])], is_read)
        caption = row.text(match["caption"] or "")
        if row.is_written:
            lines.append(line[: match.start("caption")] + caption if caption else line)
    return "".join(f"{line}\n" for line in lines)


def write_sidecars(
    source: Path, target: Path, structure: Structure, selection: Selection, encoding: str | None
) -> None:
    """Copies each photo that keeps a caption into the folder `target`, with its text beside it."""
    photos_of_a_file = Counter(structure.sidecars.values())
    for photo, file in structure.sidecars.items():
        row = Row(selection, [clean_name(photo)])
        text = row.text(read_text(source / file, encoding=encoding))
        if text is None:
            continue
        # `dog.jpg` and `dog.png` may have shared `dog.txt`, and now keep different captions.
        name = file if photos_of_a_file[file] == 1 else photo + Path(file).suffix
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(text.rstrip("\n") + "\n", encoding or "utf-8")
        shutil.copyfile(source / photo, target / photo)
