"""A system's captions: COCO's results format, `phicap caption --json`, or any caption file."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phicap.data.captions import problem
from phicap.data.content import MARKERS_NOTE, accepted, without_markers
from phicap.data.formats import BINARY_READERS, from_json, read_listing
from phicap.data.listing import Listing, read_caption_text
from phicap.data.names import clean_name
from phicap.data.readers.coco import EXPECTED, Captioned, alternatives_in, read_coco_results
from phicap.data.readers.columns import PREDICTION, ColumnNames, Columns, Parts, column_key
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.text.shapes import is_number, is_prose
from phicap.utils.files import parse_json
from phicap.utils.settings import Settings

log = logging.getLogger(__name__)


class ResultsKeys(Settings):
    """The `results.*` keys. They mean for a results file what `data.*` mean for references."""

    image_column: str | None = None
    caption_column: str | None = None
    table: str | None = None
    parts: Parts | None = None
    encoding: str | None = None


NO_KEYS = ResultsKeys()


@dataclass(frozen=True)
class Results:
    path: Path
    """The file or, for captions that a caller holds, a name for them in messages."""
    captions: Sequence[Captioned]
    rivals: tuple[str, ...] = ()
    """The file's other columns that hold sentences, unless the user has chosen one."""
    structure: Structure | None = None
    """How the file is built, if the captions come from a file."""


def read_results(path: Path, keys: ResultsKeys = NO_KEYS) -> Results:
    """Reads a system's captions.

    An image without a caption gets an empty one, because leaving it out would flatter the system.
    """
    try:
        return _read(path, keys)
    except PhicapError as error:
        raise with_results_advice(error) from error


def with_results_advice(error: PhicapError) -> PhicapError:
    """Rewords a reader's error, whose advice names the `data.*` keys."""
    data_keys = rf"\bdata\.(?={'|'.join(ResultsKeys.model_fields)})"
    return PhicapError(re.sub(data_keys, "results.", str(error)))


def coco_results(records: Sequence[object], path: Path) -> Results:
    """Returns results from records in COCO's format, without markers such as <start>."""
    captions = read_coco_results(records, path)
    marked = [result for result in captions if without_markers(result.caption) != result.caption]
    for result in marked:
        result.caption = without_markers(result.caption)
        result.alternatives = tuple(map(without_markers, result.alternatives))
    for line in problem(MARKERS_NOTE, [str(result.image_id) for result in marked]):
        log.warning("%s: %s.", path, line)
    return Results(path, captions)


def _read(path: Path, keys: ResultsKeys) -> Results:
    named = ColumnNames(
        image=keys.image_column,
        caption=keys.caption_column,
        table=keys.table,
        parts=keys.parts,
        of_results=True,
    )
    is_binary = path.suffix.lower() in BINARY_READERS
    text = "" if is_binary else read_caption_text(path, keys.encoding)
    start = text.lstrip()[:1]
    if start not in ("[", "{"):
        return _from_listing(read_listing(path, named, encoding=keys.encoding), text, named)
    if start == "[" and not (named.image or named.caption or named.table):
        records = parse_json(text, path)
        if not records:
            raise PhicapError(f"{path} holds no results. Expected a JSON list of them. {EXPECTED}")
        if _is_plain_coco(records[0]):
            return replace(coco_results(records, path), structure=_plain_structure(records))
    return _from_listing(accepted(from_json(text, path, named), named), text, named)


def _is_plain_coco(record: Any) -> bool:
    """Says whether a record has COCO's two keys, and no other that may be the system's caption."""
    if not isinstance(record, dict) or "image_id" not in record:
        return False
    if not isinstance(record.get("caption"), str) or is_number(record["caption"]):
        return False
    return not any(
        PREDICTION.fullmatch(column_key(key)) or is_prose(str(value))
        for key, value in record.items()
        if key not in ("image_id", "caption", "alternatives")
    )


def _plain_structure(records: list[dict[str, Any]]) -> Structure:
    columns = {
        keys: Columns(keys.index("image_id"), [keys.index("caption")], None)
        for keys in set(map(tuple, records))
    }
    return Structure("json", columns=columns, forms={None: "list"})


def _from_listing(listing: Listing, text: str, named: ColumnNames) -> Results:
    """Returns a listing's captions as results. `text` is the file's, for its alternatives."""
    path = listing.source
    log.info("Read results from %s.", listing.described)
    for line in listing.notes:
        log.warning("%s: %s.", path, line.replace("data.parts", "results.parts"))
    alternatives = _alternatives(text, path)
    captions = [
        Captioned(
            image_id=(image.listed_id or image.name) if image.coco_id is None else image.coco_id,
            caption=caption,
            file_name=image.name,
            key=image.key,
            photo=image.path,
            aliases=image.aliases or {},
            alternatives=alternatives.get(image.name, ()),
        )
        for image in listing.images
        for caption in image.captions or [""]
    ]
    return Results(path, captions, () if named.caption else listing.rivals, listing.structure)


def _alternatives(text: str, path: Path) -> dict[str, tuple[str, ...]]:
    """Returns each image's further captions, if `phicap caption --json --count N` wrote `text`."""
    alternatives = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith('{"image": ') and '"alternatives": ' in line:
            record = parse_json(line, path, number)
            name = clean_name(str(record["image"]))
            alternatives[name] = alternatives_in(record, f"{path}, line {number}")
    return alternatives
