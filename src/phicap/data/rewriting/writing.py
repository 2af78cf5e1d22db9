"""Writing the selected captions of a data set's files, each in the layout that it has."""

from collections.abc import Sequence
from pathlib import Path

from phicap.data.caption_files import CaptionFile
from phicap.data.listing import read_caption_text
from phicap.data.rewriting.binary_files import write_parquet, write_tar, write_workbook
from phicap.data.rewriting.json_files import rewritten_json, rewritten_json_lines
from phicap.data.rewriting.selection import Selection
from phicap.data.rewriting.text_files import rewritten_lines, rewritten_table, write_sidecars
from phicap.errors import PhicapError
from phicap.utils.files import replacing
from phicap.utils.new_folder import filling

TEXT_WRITERS = {
    "table": rewritten_table,
    "tokens": rewritten_lines,
    "spaced": rewritten_lines,
    "json_lines": rewritten_json_lines,
    "json": rewritten_json,
    "coco": rewritten_json,
    "karpathy": rewritten_json,
}
BINARY_WRITERS = {"parquet": write_parquet, "workbook": write_workbook, "tar": write_tar}


def paths_of(files: Sequence[CaptionFile]) -> list[Path]:
    """Returns every file that holds captions, or for sidecars their folder."""
    return [path for file in files for path in file.structure.shards or [file.path]]


def is_one_file(files: Sequence[CaptionFile]) -> bool:
    return len(paths_of(files)) == 1 and files[0].structure.kind != "sidecars"


def has_columns(file: CaptionFile) -> bool:
    """Says whether a file's rows have named values, so that one more can be added."""
    structure = file.structure
    if structure.shapes:
        return all(any(shape.header) for shape in structure.shapes.values())
    if structure.kind in ("tokens", "spaced", "tar", "sidecars"):
        return False
    return not structure.has_bare_captions


def write_selected(
    files: Sequence[CaptionFile], selections: Sequence[Selection], root: Path, target: Path
) -> None:
    """Writes each file's selection. `target` is a file or, if there are several, a new folder.

    In a folder, the files lie as they do below `root`.
    """
    if is_one_file(files):
        with replacing(target.resolve()) as scratch:
            _write(files[0], files[0].path, scratch, selections[0])
        return
    with filling(target, last="") as folder:
        for file, selection in zip(files, selections, strict=True):
            for path in paths_of([file]):
                place = folder / path.relative_to(root)
                place.parent.mkdir(parents=True, exist_ok=True)
                _write(file, path, place, selection)


def _write(file: CaptionFile, source: Path, target: Path, selection: Selection) -> None:
    structure = file.structure
    try:
        if structure.kind == "sidecars":
            write_sidecars(source, target, structure, selection, file.encoding)
        elif structure.kind in BINARY_WRITERS:
            BINARY_WRITERS[structure.kind](source, target, structure, selection)
        else:
            text = read_caption_text(source, file.encoding)
            rewritten = TEXT_WRITERS[structure.kind](text, structure, selection)
            write_like(source, target, rewritten, file.encoding)
    except UnicodeEncodeError as error:
        raise PhicapError(
            f"A caption has {error.object[error.start]!r}, which {source}'s encoding, "
            f"{file.encoding or 'UTF-8'}, cannot hold."
        ) from error


def write_like(source: Path, target: Path, text: str, encoding: str | None) -> None:
    """Writes a text with its source's line ends and byte order mark, which Excel goes by."""
    with source.open(encoding=encoding or "utf-8", newline="") as original:
        first_line = original.readline()
    mark = "\ufeff" if first_line.startswith("\ufeff") else ""
    line_end = "\r\n" if first_line.endswith("\r\n") else "\n"
    target.write_text(mark + text, encoding or "utf-8", newline=line_end)
