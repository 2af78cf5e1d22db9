"""Rewriting JSON: tables of records in any form, and the formats of COCO and of Karpathy."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from phicap.data.readers.cells import has_flag
from phicap.data.readers.json_tables import mapped_record, rows_of_columns
from phicap.data.rewriting.selection import Row, Selection, rewritten_record
from phicap.data.structure import JsonForm, Structure
from phicap.text.tokens import tokenize

Record = dict[str, Any]
INDENT = 2


def rewritten_json_lines(text: str, structure: Structure, selection: Selection) -> str:
    lines = []
    for line in filter(str.strip, text.split("\n")):
        record = json.loads(line)
        rewritten = _rewritten(record, structure, selection)
        if rewritten == record:
            lines.append(line)
        elif rewritten is not None:
            lines.append(json.dumps(rewritten, ensure_ascii=line.isascii()))
    return "".join(f"{line}\n" for line in lines)


def rewritten_json(text: str, structure: Structure, selection: Selection) -> str:
    content = json.loads(text)
    if structure.kind == "coco":
        content = _coco(content, structure, selection)
    elif structure.kind == "karpathy":
        content = content | {"images": list(_karpathy_images(content["images"], selection))}
    for key, form in structure.forms.items():
        if key is None:
            content = _table(content, form, structure, selection)
        else:
            content[key] = _table(content[key], form, structure, selection)
    indent = INDENT if "\n" in text.strip() else None
    return json.dumps(content, indent=indent, ensure_ascii=text.isascii()) + "\n"


def _rewritten(record: Record, structure: Structure, selection: Selection) -> Record | None:
    return rewritten_record(record, structure.columns[tuple(record)], selection)


def _table(table: Any, form: JsonForm, structure: Structure, selection: Selection) -> Any:
    """Returns a table in its own form, with only the selected rows."""

    def selected(records: Iterable[tuple[Any, Record]]) -> dict[Any, Record]:
        rewritten = ((key, _rewritten(record, structure, selection)) for key, record in records)
        return {key: record for key, record in rewritten if record is not None}

    match form:
        case "list":
            return list(selected(enumerate(table)).values())
        case "by_number":
            return selected(table.items())
        case "one_record":
            return _rewritten(table, structure, selection) or []
        case "by_image":
            return dict(_mapping(table, structure, selection))
        case "by_column":
            rows = selected(enumerate(rows_of_columns(table) or ()))
            return _columns(table, rows, selection)


def _mapping(
    table: Record, structure: Structure, selection: Selection
) -> Iterator[tuple[str, object]]:
    """Yields the selected entries of an object from images to a caption, a list or a record."""
    for name, value in table.items():
        rewritten = _rewritten(mapped_record(name, value, structure.named), structure, selection)
        if rewritten is None:
            continue
        if isinstance(value, dict):
            notes = {key: rewritten[key] for key in selection.added_columns}
            own = {key: rewritten[key] for key in value}
            image_key = structure.named.image or "file_name"
            if image_key in value:  # `mapped_record` has put the entry's name there.
                own[image_key] = value[image_key]
            yield name, own | notes
        else:
            yield name, next(iter(rewritten.values()))


def _columns(table: Record, rows: dict[int, Record], selection: Selection) -> Record:
    """Returns `rows`, which are given by their places, as columns like those of `table`."""
    first = next(iter(table.values()))
    columns: Record = {}
    for name in dict.fromkeys([*table, *selection.added_columns]):
        cells = [row[name] for row in rows.values()]
        like = table.get(name, first)
        if isinstance(like, dict):
            labels = list(like)
            columns[name] = dict(zip((labels[at] for at in rows), cells, strict=True))
        else:
            columns[name] = cells
    return columns


def _coco(content: Record, structure: Structure, selection: Selection) -> Record:
    """Returns the selected annotations, with only the images that they describe."""
    key = structure.named.caption or "caption"
    annotations = []
    for annotation in content.get("annotations", []):
        row = Row(selection, [str(annotation["image_id"])], not has_flag(annotation))
        caption = row.text(annotation[key])
        if row.is_written:
            annotations.append(row.noted(annotation | {key: caption or annotation[key]}))
    rewritten = content | {"annotations": annotations}
    if "images" in content:
        ids = {str(annotation["image_id"]) for annotation in annotations}
        rewritten["images"] = [image for image in content["images"] if str(image["id"]) in ids]
    return rewritten


def _karpathy_images(images: list[Record], selection: Selection) -> Iterator[Record]:
    """Yields the images that have selected sentences. Their `tokens` and `sentids` follow suit."""
    for image in images:
        folder = image.get("filepath")
        key = f"{folder}/{image['filename']}" if folder else image["filename"]
        sentences = []
        for sentence in image["sentences"]:
            row = Row(selection, [key])
            raw = row.text(sentence["raw"]) or sentence["raw"]
            changes: Record = {"raw": raw}
            if raw != sentence["raw"] and "tokens" in sentence:
                changes["tokens"] = tokenize(raw)
            if row.is_written:
                sentences.append(row.noted(sentence | changes))
        if not sentences:
            continue
        rewritten = image | {"sentences": sentences}
        if "sentids" in image:
            kept = {sentence.get("sentid") for sentence in sentences}
            rewritten["sentids"] = [number for number in image["sentids"] if number in kept]
        yield rewritten
