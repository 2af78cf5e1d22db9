"""The captions in one cell: a text, a list of them, a record, or a conversation."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from phicap.data.listing import Listing
from phicap.data.readers.columns import CAPTION, TEXT, column_key, listed
from phicap.errors import PhicapError
from phicap.text.shapes import is_single_word

# pandas, NumPy, R and databases print a list of captions into one cell.
PRINTED_LIST = re.compile(
    r"""\s*(?:array\(|c(?=\())?[\[({]\s*(?:\]|(?:(?:nan|None|null),?\s+)*(?:\{|np\.str_\()?['"])"""
)
FLAGS = ("is_rejected", "is_precanned")  # VizWiz's
ANSWERERS = ("gpt", "assistant", "model")


def captions_in(value: object, listing: Listing, where: str) -> Iterator[str]:
    if isinstance(value, str) and PRINTED_LIST.match(value) and value.rstrip()[-1] in "])}":
        value = _printed(value.strip(), where)
    if isinstance(value, dict):
        if not is_flagged(value, listing, where):
            yield from captions_in(_caption_of(value, where), listing, where)
    elif isinstance(value, list) and _are_single_words(value):
        # `content.py` decides, for the whole file, whether they stay joined.
        listing.word_lists[caption := " ".join(value).strip()] = value
        yield caption
    elif isinstance(value, list):
        for each in _answer(value, where) or value:
            yield from captions_in(each, listing, where)
    elif isinstance(value, bytes):
        raise PhicapError(f"{where}: expected text, but found bytes.")
    else:
        yield "" if value is None else str(value)


def _are_single_words(items: list[Any]) -> bool:
    return len(items) > 1 and all(isinstance(x, str) and is_single_word(x) for x in items)


def is_flagged(record: Mapping[str, Any], listing: Listing, where: str) -> bool:
    """VizWiz's own scorer leaves such captions out."""
    if flagged := any(str(record[x]).lower() in ("true", "1") for x in FLAGS if x in record):
        listing.flagged.append(where.removeprefix(f"{listing.source}, "))
    return flagged


def _caption_of(record: Mapping[str, Any], where: str) -> object:
    texts = {x: y for x, y in record.items() if isinstance(y, str | list)}
    keys = [x for x in texts if any(y.fullmatch(column_key(str(x))) for y in (CAPTION, TEXT))]
    if len(keys) != 1:
        raise PhicapError(
            f'{where}: expected text, or a record with one key such as "caption", but found one '
            f"with {listed(list(map(str, record)))}."
        )
    return record[keys[0]]


def _answer(turns: list[Any], where: str) -> list[object] | None:
    """Of a conversation as LLaVA or a chat template has it. None for any other list."""
    if not turns or not all(isinstance(x, dict) and x.keys() & {"from", "role"} for x in turns):
        return None
    answers = [x for x in turns if str(x.get("from") or x.get("role")).lower() in ANSWERERS]
    if len(answers) != 1:
        raise PhicapError(
            f"{where}: the conversation has {len(answers)} answers. Only a single one is a caption."
        )
    return [answers[0].get("value", answers[0].get("content"))]


def _printed(cell: str, where: str) -> object:
    has_commas = re.search(r"""['"],\s*['"]""", cell)
    # NumPy prints no commas, and Python would join what it prints into one string.
    source = cell if has_commas else re.sub(r"""(['"]|\bnan)\s+(?=['"]\w|nan\b)""", r"\1,", cell)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of a backslash that escapes nothing.
            value = _value(ast.parse(source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        if not has_commas:  # As in: ("Stop" on a sign)
            return cell
        raise PhicapError(
            f"{where}: {cell[:60]!r} looks like a list of captions, but its quotes do not pair. "
            "Give each caption a row of its own."
        ) from error
    return value


def _value(node: ast.expr | None) -> object:
    """`ast.literal_eval`, which also takes `nan` and calls such as `array([…])`."""
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(args=items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return {str(_value(x)): _value(y) for x, y in zip(keys, values, strict=True)}
        case ast.Name("nan" | "null" | "NA" | "NULL" | "NaN"):
            return "nan"
        case ast.Name("true" | "false" as truth):
            return truth == "true"
        case ast.Constant(value):
            return value
    raise ValueError("not a literal")
